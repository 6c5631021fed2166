/* Reads each function's own weight unit by unit, where a unit is a device or a run. */
#pragma once

#include "collector/query/query.h"

struct unit_function {
    uint32_t function; /* a number in the reader's `functions` */
    uint64_t samples;
    uint64_t weight;
};

struct unit {
    const struct run *run; /* one of its runs */
    int64_t sampled_ns;
    double exposure;         /* in what the request is `per`, or in seconds */
    struct buffer functions; /* of struct unit_function */
};

struct units {
    struct unit *at;
    uint32_t count;
    bool are_runs;
    struct dictionary functions; /* keys as a call tree's frames have them */
};

/* The request must name its event. With `to_compare`, one device's runs are its units, and a large fleet's
 * devices are taken in groups. */
void units_read(struct units *units, struct query *query, bool to_compare);
void units_free(struct units *units);
