/* Measures what the agent's processes cost the box. */
#pragma once

#include "common/base.h"

struct usage {
    int courier_pid;
    int64_t courier_cpu_ns;
    int64_t past_couriers_cpu_ns;
};

/* Of the parent and of all couriers. */
uint64_t usage_cpu_ns(struct usage *usage, int courier_pid);

/* The Pss of all, rings apart; 0 if /proc will not tell. */
uint64_t usage_memory_bytes(int courier_pid, int worker_pid);
