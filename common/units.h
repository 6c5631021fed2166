/* Numbers, durations and sizes as people type and read them. An error quotes the text and shows a right form.
 */
#pragma once

#include "common/error.h"

int units_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count, struct error *error);

/* 500ms, 10s, 5m, 2h, 7d or bare seconds, with a fraction if need be. */
int units_parse_duration(const char *text, int64_t *duration_ns, struct error *error);

/* 512K, 4M, 1G (powers of 1024; also KB and KiB) or bare bytes. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *error);

struct units_text {
    char text[32];
};

/* In a form that units_parse_size reads, rounded up to a whole K from 1K on. */
struct units_text units_size(uint64_t bytes);
struct units_text units_duration(int64_t duration_ns);
