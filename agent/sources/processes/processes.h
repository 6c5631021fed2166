/* The source of processes' and cgroups' resident memory, and of OOM kills. A few have lines of their own, and
 * one line has all the others. */
#pragma once

#include "agent/sources/processes/cgroup_sizes.h"
#include "agent/sources/processes/oom_kills.h"

struct processes {
    struct scene *scene;
    struct process_table table;
    struct cgroup_sizes cgroups;
    struct oom_kills kills;
    struct resident others; /* `told_kb` has what the unwatched had, less what those that have gone since took
                               with them */
};

extern const struct source process_source;
