/* The taken branches that a PMU logged before a sample, newest first, and the events that it counted between
 * them. */
#pragma once

#include <linux/perf_event.h>

#include "common/cursor.h"

/* PERF_SAMPLE_BRANCH_COUNTERS, which headers before Linux 6.8 lack. */
#define BRANCH_SAMPLE_COUNTERS (UINT64_C(1) << 19)

enum {
    BRANCH_ENTRY_BYTES = 24,
    BRANCH_SLOTS_MAX = 8,
    BRANCH_COUNTER_WIDTH_MAX = 32,
};

struct branch_layout {
    /* The event's branch_sample_type, with BRANCH_SAMPLE_COUNTERS if any member of its group has that. */
    uint64_t sample_type;
    uint8_t counter_width; /* in bits; slots times width is at most 64 */
    uint8_t slots;         /* members of the group that log; 0 leaves the counters unread */
};

struct branch_stack {
    const struct branch_layout *layout;
    const uint8_t *entries;
    const uint8_t *counters; /* a word for each entry, or NULL */
    size_t count;
};

/* Its cycles and counters are those since the branch before it. */
struct branch {
    uint64_t from;
    uint64_t to;
    uint64_t counters;
    uint16_t cycles; /* 0 if the PMU does not time branches */
    bool mispredicted;
    bool judged; /* the PMU said whether it was predicted */
};

static inline struct branch branch_stack_at(const struct branch_stack *stack, size_t position)
{
    struct cursor entry = cursor_over(stack->entries + position * BRANCH_ENTRY_BYTES, BRANCH_ENTRY_BYTES);
    struct branch branch = {.from = cursor_u64(&entry)};
    branch.to = cursor_u64(&entry);
    uint64_t flags = cursor_u64(&entry);
    branch.mispredicted = flags & 1;
    branch.judged = flags & 3;
    branch.cycles = (uint16_t)(flags >> 4);
    if (stack->counters)
        memcpy(&branch.counters, stack->counters + position * sizeof(uint64_t), sizeof(uint64_t));
    return branch;
}

/* False if the counter is saturated, and so has no value. */
static inline bool branch_counter(const struct branch *branch, const struct branch_layout *layout,
                                  unsigned slot, uint64_t *value)
{
    uint64_t all_ones = (UINT64_C(1) << layout->counter_width) - 1;
    *value = branch->counters >> slot * layout->counter_width & all_ones;
    return *value != all_ones;
}

/* Whether no kind of branch is filtered out, so that the code between two entries ran straight through. */
static inline bool branch_layout_is_whole(const struct branch_layout *layout)
{
    const uint64_t kinds = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
                           PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND |
                           PERF_SAMPLE_BRANCH_IND_JUMP | PERF_SAMPLE_BRANCH_CALL |
                           PERF_SAMPLE_BRANCH_ABORT_TX;
    return layout->sample_type & PERF_SAMPLE_BRANCH_ANY || !(layout->sample_type & kinds);
}
