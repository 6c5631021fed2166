/* One batch's branches: each distinct edge once, and each distinct straight run between two branches. */
#pragma once

#include "agent/linux/branch_stack.h"
#include "common/intern.h"

/* Its ends are profile_frames, and its task is the profile's. A run ends at the branch that leaves it. */
struct branch_key {
    uint64_t from;
    uint64_t to;
    uint32_t task;
    uint16_t cpu;
    uint16_t is_run;
};

struct branch_tally {
    uint32_t count;
    uint32_t judged;
    uint32_t mispredicted;
    uint32_t timed;
    uint64_t cycles;
};

/* Of one slot. A saturated reading is not part of the sum. */
struct branch_slot {
    uint64_t sum;
    uint64_t saturated;
};

struct branch_table {
    struct intern keys;
    struct branch_tally *counts;
    struct branch_slot *slots; /* slot_count for each key */
    uint32_t slot_count;
};

/* With a capacity of 0 it takes no branches, and next to no memory. */
void branch_table_init(struct branch_table *table, struct arena *arena, uint32_t capacity,
                       uint32_t slot_count);
void branch_table_clear(struct branch_table *table);

/* Counts a branch under the key of its edge, or of the run that leads to it. False if the table is full. */
bool branch_table_add(struct branch_table *table, const struct branch_key *key, const struct branch *branch,
                      const struct branch_layout *layout);
