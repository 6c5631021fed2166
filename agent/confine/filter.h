/* Limits a process to a list of system calls, with seccomp.
 *
 * Any other call fails with EPERM, and is logged once with its number. It does not end the process: a call
 * that was forgotten should cost a box one feature, not its profiler. */
#pragma once

#include "common/base.h"

/* Matches a call if the low 32 bits of one of its arguments, masked, have the value. A mask of 0 always does.
 */
struct filter_rule {
    uint16_t call;
    uint8_t argument;
    bool refuses;
    uint32_t mask;
    uint32_t value;
};

struct filter_rules {
    const struct filter_rule *at;
    size_t count;
};

/* Whether the kernel has seccomp filters. */
bool filter_available(void);

/* The first rule that matches decides. `process` names it in the log. Returns a negative errno. */
int filter_install(const char *process, const struct filter_rules *lists, size_t count);
