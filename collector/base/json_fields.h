/* Reads and adds to the fields of a row, which is a JSON object. The row may be NULL when it is read. */
#pragma once

#include <jansson.h>

#include "common/base.h"

/* 0 and "" for a field that is absent, null or of another type. */
json_int_t field_number(const json_t *row, const char *key);
const char *field_text(const json_t *row, const char *key);

/* Makes the field if need be. The sum wraps, since a box may state any number. */
void field_add(json_t *row, const char *key, json_int_t amount);

/* The nearest integer that JSON can hold. */
json_t *field_whole(double value);

/* Sorts an array's rows from `first` on by a number, the greatest first and those without it last. Equal ones
 * keep their order. */
void rows_rank(json_t *rows, size_t first, const char *key);
