/* Reads the system's clocks in nanoseconds. */
#pragma once

#include <time.h>

#include "common/base.h"

/* 0 for a clock that cannot be read, such as that of a process which has ended. */
static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* A timeout for poll that does not end before the deadline. INT64_MAX is no deadline. */
static inline int clock_timeout_ms(int64_t deadline_ns, int64_t now_ns)
{
    if (deadline_ns == INT64_MAX)
        return -1;
    if (deadline_ns <= now_ns)
        return 0;
    return (int)LESSER((deadline_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS, INT32_MAX);
}
