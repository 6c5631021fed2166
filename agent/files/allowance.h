/* Bounds work whose amount a profiled process decides. It may come in a burst, and then at a steady rate. */
#pragma once

#include "common/clock.h"

struct allowance {
    int64_t credit; /* below 0 once a piece of work has taken more than there was */
    int64_t burst;
    int64_t per_second;
    int64_t refilled_ns;
};

static inline struct allowance allowance_full(int64_t burst, int64_t per_second)
{
    return (struct allowance){.credit = burst, .burst = burst, .per_second = per_second};
}

/* The rate is divided as that of sampling is. */
static inline void allowance_refill(struct allowance *allowance, int64_t now_ns, uint32_t divisor)
{
    int64_t passed_ms = GREATER(now_ns - allowance->refilled_ns, 0) / NS_PER_MS;
    int64_t earned = LESSER(passed_ms, INT32_MAX) * allowance->per_second / 1000 / divisor;
    if (!earned)
        return;
    allowance->credit = LESSER(allowance->credit + earned, allowance->burst);
    allowance->refilled_ns += passed_ms * NS_PER_MS;
}

/* Whoever is known to ask for much gets only the upper half, so that some is always left for the others. */
static inline bool allowance_permits(const struct allowance *allowance, bool greedy)
{
    return allowance->credit > (greedy ? allowance->burst / 2 : 0);
}
