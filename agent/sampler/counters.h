/* The sampler's counters: starts them, seals their readings each interval, and plans again when they are
 * stuck. */
#pragma once

#include "agent/counters/cgroup_counting.h"
#include "agent/counters/program_counting.h"
#include "agent/sampler/pipeline.h"

/* If it is set, it gets the readings, and no batch does. */
struct reading_viewer {
    reading_visitor *take;
    void *context;
};

struct counters {
    struct counting counting;
    struct cgroup_counting cgroups;
    struct program_counting programs;
    struct pipeline *pipeline;
    struct reading_viewer viewer;
    uint32_t logged_silent[CORES_MAX];
    uint64_t interval;
    int64_t start_ns;
    int64_t check_ns; /* when to see whether new groups have run; 0 if that is done */
};

void counters_init(struct counters *counters, struct arena *arena, struct counter_plan *plan,
                   struct program_capacity programs, struct pipeline *pipeline);

/* Each loads BPF programs. If that fails, it says why, and the run goes on without. */
void counters_prepare_programs(struct counters *counters, const char *wanted, const int64_t *interval_ns,
                               const struct cpus *present);
void counters_prepare_cgroups(struct counters *counters, uint32_t capacity, const struct cpus *present);
void counters_start(struct counters *counters);

/* Call it after each round. */
void counters_check(struct counters *counters, int64_t now_ns);
void counters_seal(struct counters *counters);

/* For CPUs that have come back, or gone. */
void counters_reopen(struct counters *counters, const struct cpus *changed);
void counters_stop(struct counters *counters);
