/* Tells from the names in a kernel stack whether it is a task's own work, a softirq, an interrupt
 * or idling. */
#pragma once

#include "common/base.h"

enum context {
    CONTEXT_TASK,
    CONTEXT_SOFTIRQ,
    CONTEXT_IRQ,
    CONTEXT_UNKNOWN, /* the kernel's frames have no names to tell by */
    CONTEXTS,
};

extern const char *const context_names[CONTEXTS];

enum kernel_mark {
    MARK_SOFTIRQ = 1,
    MARK_IRQ = 2,
    MARK_IDLE = 4,
    MARK_ENTRY = 8, /* the frame before it was interrupted, and holds no return address */
    MARK_NAMED = 16,
};

/* A set of enum kernel_mark, for a function of the kernel's image. */
unsigned context_marks(const char *function);

struct stack_context {
    enum context context;
    bool idle;
};

/* From the marks of a kernel stack's frames, root first. The innermost one that speaks decides. */
struct stack_context context_of(const uint8_t *marks, size_t count);

/* Whether a 32-bit Arm kernel has its system calls return to this label, before which there is no call. */
bool context_is_planted(const char *function);
