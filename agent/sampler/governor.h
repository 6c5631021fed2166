/* Holds the agent to --cpu-limit: says by how much to divide the sampling rate, from what it has cost. */
#pragma once

#include "common/base.h"

struct governor {
    uint32_t limit_ppm; /* of one CPU; 0 for none */
    uint32_t divisor;   /* a power of two */
    uint32_t divisor_max;
    int64_t window_ns; /* when the window began, and the CPU time then */
    uint64_t window_cpu_ns;
    int64_t lowered_ns;
    uint64_t last_ppm;   /* in the window before */
    uint64_t excused_ns; /* CPU time in the window for work that is done once, which a lower rate would not
                            spare */
};

void governor_start(struct governor *governor, uint32_t limit_ppm, uint32_t divisor_max);

/* Whether a window has ended, so that governor_judge is due. */
bool governor_due(const struct governor *governor, int64_t now_ns);

/* Takes the agent's CPU time so far. Returns whether the divisor has changed. */
bool governor_judge(struct governor *governor, int64_t now_ns, uint64_t cpu_ns);
