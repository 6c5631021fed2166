/* The source of counters: starts them, reports their readings each interval, and plans again when they are
 * stuck. */
#pragma once

#include "agent/sources/counters/cgroup_counting.h"
#include "agent/sources/counters/program_counting.h"
#include "agent/sources/source.h"

struct counters {
    struct scene *scene;
    struct counting counting;
    struct cgroup_counting cgroups;
    struct program_counting programs;
    uint32_t logged_silent[CORES_MAX];
    uint64_t interval;
    int64_t start_ns;
    int64_t check_ns; /* when to see whether new groups have run; 0 if that is done */
};

extern const struct source counter_source;

/* For CPUs that have come back, or gone. */
void counters_reopen(struct counters *counters, const struct cpus *changed);
