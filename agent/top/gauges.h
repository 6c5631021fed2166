/* The events and metrics that `top` shows, for the whole box since its last refresh. */
#pragma once

#include "agent/sources/counters/counting.h"
#include "common/wire.h"

struct gauges {
    const struct counting *counting;
    struct gauge {
        double counts[FORMULA_OPERANDS_MAX]; /* each CPU's scaled by its own coverage */
        uint64_t enabled_ns;                 /* of the readings that ran at all */
        uint64_t running_ns;
    } at[CORES_MAX][PACKING_WANTS_MAX];
};

void gauges_take(struct gauges *gauges, const WireReading *reading);

/* Writes "NAME VALUE" for one of a core's wants, or why there is no value. */
void gauges_describe(const struct gauges *gauges, size_t core, size_t number, char *text, size_t capacity);
