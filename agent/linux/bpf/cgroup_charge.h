/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* What cgroup_charge.bpf.c and the agent share. */
#pragma once

#include <linux/types.h>

enum {
    CHARGE_SLOTS = 12, /* counters on one CPU */
    CHARGE_CORES = 4,
};

/* The agent reads one generation's totals while the next fills. */
struct charge_key {
    __u64 cgroup_id;
    __u32 generation; /* 0 or 1 */
    __u32 core;
};

struct charge_count {
    __u64 value;
    __u64 enabled_ns;
    __u64 running_ns;
};

struct charge_totals {
    struct charge_count slots[CHARGE_SLOTS];
};

/* The argument of the program `perfmote_flush`, which the agent runs on each CPU. */
struct charge_order {
    __u64 generation;
    __u64 core;
    __u64 slot_count;
    __u64 restart; /* the counters are new, and start from zero */
};
