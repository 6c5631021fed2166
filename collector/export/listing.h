/* Writes rows, which are JSON objects, as JSON lines or as an aligned table. */
#pragma once

#include <jansson.h>

#include "collector/base/buffer.h"

/* A key that ends in _bytes or _ns is shown in round units. */
struct column {
    const char *title; /* NULL ends a list */
    const char *key;
};

/* As a table of those columns, with `if_empty` in place of an empty one; or as JSON lines if they
 * are NULL. */
void listing_write(struct buffer *out, const json_t *rows, const struct column *columns,
                   const char *if_empty);

/* One line, in ASCII alone, so that nothing in it can act on a terminal. */
void listing_write_json(struct buffer *out, const json_t *row);
