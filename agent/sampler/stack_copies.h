/* How much of the stack each sample carries. The kernel takes that much of the ring for every sample of a
 * user task, whatever the stack's depth, so the rate and the budget decide it. */
#pragma once

#include "agent/settings.h"

struct stack_copies {
    uint32_t bytes; /* 0 for none */
    size_t ring_bytes;
    bool wakes_early; /* when the ring is a quarter full, not half */
};

/* With rings of at most that size. */
struct stack_copies stack_copies_plan(const struct settings *settings, size_t ring_bytes_max);
