/* The part of a task's stack that the kernel could not copy.
 *
 * It stops at a page that would fault. On cores that cannot mark a page as accessed by themselves, such as
 * the Cortex-A53, that is every page that the task has not touched since it was forked, or since the kernel
 * last aged its memory. A daemon's outer frames lie in just such pages, and for the same reason they are
 * still the same when the sample is read. */
#pragma once

#include "agent/files/files.h"

struct stack_rest {
    uint32_t tid;
    uint32_t round;
    uint64_t start;
    bool is_readable;
    uint8_t bytes[2048];
};

/* The word must be aligned. NULL if the task has gone, or has nothing there. What was read is kept for the
 * round. */
const uint8_t *stack_rest_word(struct stack_rest *rest, struct files *files, const struct record *record,
                               uint32_t round, uint64_t address);
