/* Writes one interval's counter readings, as measurement batches without samples. */
#pragma once

#include "agent/counters/counting.h"
#include "agent/encode/encoder.h"

struct counter_batches {
    struct encoder *encoder;
    const struct books *books;
    const struct counting *counting;
    uint64_t interval;
    int64_t start_ns;
    int64_t end_ns;
    bool has_programs;
    size_t room; /* for more readings in the open batch; 0 if none is open */
};

/* A reading_visitor. It opens and seals batches as it needs them. */
void counter_batches_add(void *batches, const struct counter_reading *reading);
void counter_batches_finish(struct counter_batches *batches);
