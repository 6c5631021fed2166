/* What one group counted since it was last reported, on one CPU or for one cgroup. */
#pragma once

#include "common/base.h"

struct counter_reading {
    size_t core; /* positions in the plan */
    size_t group;
    unsigned cpu;
    const char *cgroup; /* NULL for a CPU's reading */
    uint64_t enabled_ns;
    uint64_t running_ns;
    const uint64_t *values; /* in the order of the group's members */
};

typedef void reading_visitor(void *context, const struct counter_reading *reading);
