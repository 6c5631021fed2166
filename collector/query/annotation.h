/* One BPF program's samples, laid over its table: a row for each source line. */
#pragma once

#include "collector/symbolise/program_table.h"
#include <jansson.h>

/* The samples whose innermost frame in the program is at one offset. */
struct hit {
    uint64_t offset;
    uint64_t samples;
    uint64_t self_samples; /* those that were not in a helper or another callee */
    uint64_t weight;
    const char *function; /* of a BPF program, as the kernel names it */
};

/* Adds a hit to a row's sums, and returns its samples. */
uint64_t annotation_count(json_t *row, const struct hit *hit);

/* Adds the rows, in the program's order, to an array. The hits are sorted by offset. */
void annotation_add_rows(json_t *rows, const struct program_table *table, const struct hit *hits,
                         size_t count);
