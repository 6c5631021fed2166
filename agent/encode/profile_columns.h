/* Writes a profile as the wire's columns. Stacks are sorted, so that neighbours share their roots and offsets
 * become small deltas. One column exists at a time. */
#pragma once

#include "agent/aggregate/profile.h"
#include "agent/counters/plan.h"
#include "agent/encode/sealer.h"

/* How the samples were taken. */
struct sampling_facts {
    const char *event;
    const struct core_plan *reading; /* whose sample metric they read, or NULL */
};

struct profile_columns {
    uint16_t *rows;          /* the rows being written, in wire order */
    uint16_t *stacks;        /* their stacks, in wire order */
    uint16_t *stack_numbers; /* for each stack reference of a row, its number on the wire */
    uint8_t *shared;         /* for each of `stacks`, the frames that it shares with the one before */
    uint32_t *task_numbers;  /* for each task, its number on the wire plus 1, or 0 if it is not used */
    uint32_t *module_numbers;
    int64_t *last_offsets;
    uint64_t *column;
    uint32_t column_capacity;
    uint32_t row_count;
    uint32_t stack_count;
};

void profile_columns_init(struct profile_columns *columns, struct arena *arena,
                          const struct profile *profile);

/* Appends the profile's rows from `first` up to `end` to the open batch, with only what they refer to. */
void profile_columns_write(struct profile_columns *columns, struct sealer *sealer,
                           const struct profile *profile, const struct sampling_facts *sampling,
                           uint32_t first, uint32_t end);
