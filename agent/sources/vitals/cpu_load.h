/* The source of the sampled CPUs' busy time, by the kernel's own accounts. Every budget has it. */
#pragma once

#include "agent/sources/source.h"

enum {
    CPU_TIMES = 3 /* in interrupts, in softirqs, and stolen: in the order of the figures */
};

struct cpu_account {
    uint32_t read_ms;
    uint32_t reading; /* that last found it online */
    uint32_t rest_ms;
    int32_t excess_ms; /* of rest over time, which the ticks' rounding has left */
    uint32_t ticks[CPU_TIMES];
};

struct cpu_load {
    struct scene *scene;
    struct cpu_account *cpus; /* by number */
    uint32_t cpu_count;
    uint32_t readings;
    /* Since the last seal. */
    bool measured;
    int64_t busy_ms;
    int64_t ticks[CPU_TIMES];
    bool has_steal;
};

extern const struct source cpu_load_source;
