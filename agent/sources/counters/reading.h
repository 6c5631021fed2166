/* What one group counted since it was last reported, on one CPU, or for one cgroup or BPF program. */
#pragma once

#include "agent/linux/bpf/details.h"
#include "common/base.h"

/* In place of a core: the values are a program's runs and run time, from the kernel's statistics. */
#define READING_STATISTICS SIZE_MAX

struct program_identity {
    char name[PROGRAM_NAME_BYTES];
    uint8_t tag[BPF_TAG_SIZE];
    struct build_id table;
};

struct counter_reading {
    size_t core; /* positions in the plan */
    size_t group;
    unsigned cpu;
    const char *cgroup; /* NULL for a CPU's reading */
    uint64_t enabled_ns;
    uint64_t running_ns;
    const uint64_t *values;                 /* in the order of the group's members */
    const struct program_identity *program; /* NULL but for a program's reading, as are the rest */
    uint64_t runs;
    const double *overheads;
};

typedef void reading_visitor(void *context, const struct counter_reading *reading);
