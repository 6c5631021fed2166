/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* What run_meter.bpf.c and the agent share. */
#pragma once

#include "agent/linux/bpf/cgroup_charge.h"

/* An immediate that the agent replaces, in each copy of the programs, with the first key of its target. */
#define METER_BASE_MARK 0x7e57ba5e

/* For each CPU. The agent reads one generation's states while the other fills. */
struct meter_order {
    __u32 state; /* the CPU's key in this generation, less the target's first */
    __u32 slot_count;
};

struct meter_state {
    __u64 open; /* a run has begun */
    __u64 runs;
    struct charge_totals start;
    struct charge_totals sum;
};
