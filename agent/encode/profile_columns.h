/* Writes a profile as the wire's columns. Stacks are sorted, so that neighbours share their roots and offsets
 * become small deltas. One column exists at a time. */
#pragma once

#include "agent/counters/plan.h"
#include "agent/encode/column_writer.h"

/* How the samples were taken. */
struct sampling_facts {
    const char *event;
    const struct core_plan *reading; /* whose sample metric they read, or NULL */
};

/* As the wire's Profile has them. */
struct slice_time {
    uint64_t uncovered_ns;
    uint64_t lost_ns;
};

/* How many samples of its event the slice's rows hold. */
uint32_t profile_columns_samples(const struct profile *profile, struct profile_slice slice);

/* Appends those rows to the open batch, with only what they refer to. */
void profile_columns_write(struct column_writer *writer, struct profile_slice slice,
                           const struct sampling_facts *sampling, struct slice_time time);
