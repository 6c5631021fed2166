/* Holds the agent to --cpu-limit, from what it has cost: says by how much to divide the sampling rate, and
 * how many records of tasks and mappings to follow. Whichever of the two makes the more work is cut. */
#pragma once

#include "common/base.h"

/* What has come in a window. The owner counts it. */
struct governed_work {
    uint64_t samples;
    uint64_t records_followed;
    uint64_t records_lost;
    uint64_t tables_ns;  /* CPU time for tables of names and mappings: excused, unless it never ends */
    uint64_t excused_ns; /* CPU time for work that a lower rate would not spare */
};

struct governor {
    uint32_t limit_ppm; /* of one CPU; 0 for none */
    uint32_t divisor;   /* a power of two */
    uint32_t divisor_max;
    uint32_t ration;        /* records a second; 0 while all are followed */
    uint32_t affordable_hz; /* the first ration of a storm, which came from what all its records had cost */
    int64_t window_ns;      /* when the window began, and the CPU time then */
    uint64_t window_cpu_ns;
    struct governed_work work;
    uint64_t last_ppm; /* in the window before */
    uint32_t calm_windows;
    int64_t debt_ns; /* what records have cost beyond the limit, less what has been saved since */
    int64_t tables_credit_ns;
    int64_t lowered_ns;
    int64_t rationed_ns;
};

void governor_start(struct governor *governor, uint32_t limit_ppm, uint32_t divisor_max);

/* Whether a window has ended, so that governor_judge is due. */
bool governor_due(const struct governor *governor, int64_t now_ns);

/* Takes the agent's CPU time so far. Returns whether the divisor or the ration has changed. */
bool governor_judge(struct governor *governor, int64_t now_ns, uint64_t cpu_ns);

/* Whether there is credit left for sending tables. */
bool governor_allows_tables(const struct governor *governor);

/* How many records each of so many rings may hand on, for that stretch of time; 0 for all. */
uint32_t governor_ring_ration(const struct governor *governor, int64_t span_ns, unsigned rings);
