/* The source of the sampled CPUs' busy time, by the kernel's own accounts, for each interval and each second.
 * Every budget has it. */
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
    uint32_t second_ms; /* of the second in hand: how much has been measured, and was busy */
    uint32_t second_busy_ms;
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
    uint8_t *seconds; /* as the wire has them */
    uint32_t second_count;
    uint32_t second_capacity;
    int64_t second_ns; /* when the last one ended, and when the next will */
    int64_t next_ns;
};

/* The last second's percentages, by CPU. They are valid in the tick in which `second_ns` changes. */
static inline const uint8_t *cpu_load_last_second(const struct cpu_load *load)
{
    return load->seconds + (load->second_count - 1) * load->cpu_count;
}

extern const struct source cpu_load_source;
