/* Opens a plan's groups on each CPU, reads them, and holds the plan to what the kernel really does. */
#pragma once

#include "agent/sources/counters/counter_plan.h"
#include "agent/sources/counters/reading.h"

struct group_times {
    uint64_t enabled_ns;
    uint64_t running_ns;
};

struct group_state {
    struct group_times last;
    struct group_times pending;
    uint64_t waited_ns; /* since it last ran */
};

/* A slot is one member of one group; the groups' slots follow each other. */
struct cpu_counters {
    unsigned cpu;
    size_t core;
    size_t open_slots;
    struct group_state *groups;
    int *fds;
    uint64_t *last;
    uint64_t *pending;
};

struct core_counting {
    uint32_t ran;     /* events that have been on the PMU */
    uint32_t counted; /* those of them that have ever counted something */
    unsigned held;    /* general counters that seem to be another program's */
    int64_t held_since_ns;
    bool stuck; /* a group does not open, or does not run */
};

struct counting {
    struct counter_plan *plan;
    struct cpu_counters *cpus;
    size_t cpu_count; /* 0 if nothing is to be counted */
    struct core_counting cores[CORES_MAX];
};

/* A command is counted once for each kind of core, on whichever CPU it runs. */
void counting_init(struct counting *counting, struct arena *arena, struct counter_plan *plan,
                   bool of_command);

/* Opens the CPU's groups afresh. If it is offline, they are closed. */
void counting_open(struct counting *counting, struct cpu_counters *cpu);
void counting_close(struct cpu_counters *cpu);

/* Adds what has been counted to what is pending. */
void counting_read(struct counting *counting);

/* Visits what is pending, and clears it. */
void counting_report(struct counting *counting, reading_visitor *visit, void *context);

/* Hardware events that have run, and never counted anything on any CPU. */
uint32_t counting_silent(const struct counting *counting, size_t core);

/* Whether a core needs a new plan: a group is stuck, or counters that were held may be free again. */
bool counting_needs_replan(const struct counting *counting, size_t core, int64_t now_ns);

/* Report what is pending first, and open the core's CPUs afterwards. */
void counting_replan(struct counting *counting, size_t core, int64_t now_ns);
