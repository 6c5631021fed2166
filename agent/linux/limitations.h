/* What a box may lack, what the agent does without it, and the remedy. The log, `check` and the device's
 * record on the collector all speak from this one table. */
#pragma once

#include "common/base.h"

enum limitation {
    LACKS_PMU,
    LACKS_KERNEL_ADDRESSES,
    LACKS_KSYMBOL_RECORDS,
    LACKS_BPF_LISTING,
    LACKS_BPF_JIT,
    LACKS_BPF_KALLSYMS,
    LACKS_NETLINK,
    LACKS_CGROUP_SAMPLES,
    LACKS_CGROUP_MOUNT,
    LACKS_PROCESS_ACCESS,
    LACKS_HOST_PIDS,
    LACKS_KERNEL_LOG,
    LACKS_SECCOMP,
    LACKS_OWN_ACCOUNT,
    LACKS_IDENTITY,
    /* From here on, only a run can find them. */
    LACKS_TABLE_ROOM,
    LACKS_STACK_COPIES,
    LACKS_FILE_ANSWERS,
    LACKS_COUNTERS,
    LACKS_CGROUP_COUNTERS,
    LACKS_BPF_COUNTERS,
    LACKS_BPF_FENTRY,
    LACKS_BPF_HOLD,
    LACKS_BRANCHES,
    LACKS_BRANCH_COUNTERS,
    LACKS_ALSO_SAMPLE,
    LACKS_APPLIANCE,
    LACKS_DROP_TRACING,
    LACKS_DROP_CPUS,
    LACKS_FOCUS,
    LACKS_THREADS,
    LACKS_KERNEL_FRAMES,
    LIMITATIONS,
};

struct limitation_text {
    const char *code;
    const char *feature;
    const char *effect;
    const char *remedy;
};

extern const struct limitation_text limitation_texts[LIMITATIONS];

struct limitations {
    uint64_t bits;
};

static inline void limitations_add(struct limitations *set, enum limitation limitation, bool applies)
{
    set->bits |= (uint64_t)applies << limitation;
}

static inline void limitations_remove(struct limitations *set, enum limitation limitation)
{
    set->bits &= ~(UINT64_C(1) << limitation);
}

static inline bool limitations_has(struct limitations set, enum limitation limitation)
{
    return set.bits >> limitation & 1;
}

/* Logs those that are not yet in *logged, and adds them to it. */
void limitations_log(struct limitations set, struct limitations *logged);
