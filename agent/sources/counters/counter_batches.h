/* Gives a sink one interval's counter readings, as the wire has them. */
#pragma once

#include "agent/pipeline/sink.h"
#include "agent/sources/counters/counting.h"

struct counter_batches {
    struct reading_interval head; /* first */
    struct sink *sink;
    const struct counting *counting;
    uint64_t interval;

    bool has_programs;
};

/* For the head. */
void counter_batches_describe(const struct reading_interval *interval, part_visitor *visit, void *context);

/* A reading_visitor. */
void counter_batches_add(void *batches, const struct counter_reading *reading);
