/* Burns CPU time inside whichever function uses it, so that samples land there. */
#pragma once

#include <time.h>

#define WORK __attribute__((noinline, used))

#define SPIN(steps)                                                                                          \
    for (long step = 0, last = (steps); step < last; step++)                                                 \
    __asm__ volatile("")

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define SPIN_FOR(seconds)                                                                                    \
    for (double until = thread_seconds() + (seconds); thread_seconds() < until;)                             \
    SPIN(200000)
