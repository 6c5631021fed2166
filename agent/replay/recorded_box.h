/* The box as a capture recorded it. Its records are all there is: nothing on this machine may explain a task,
 * a cgroup or the kernel, and files are only the copies that local_names finds. */
#pragma once

#include "agent/pipeline/attribute/attributor.h"
#include "agent/pipeline/attribute/cgroup_table.h"
#include "agent/replay/capture_clock.h"
#include "agent/replay/local_names.h"

struct recorded_box {
    struct box box; /* first */
    struct attributor *attributor;
    struct local_names *names;
    const struct capture_clock *clock;
    const char *jit_root; /* NULL if no perf-PID.map on this machine is the capture's */
    struct cgroup_table cgroups;
    struct cgroup_tree tree;
};

/* For tables of so many processes. What cannot be read again needs more room. */
struct task_capacity recorded_box_tasks(uint32_t processes);

/* The owner then sets `names`, `clock` and `jit_root`. The attributor must have been given its room. */
void recorded_box_init(struct recorded_box *recorded, struct arena *arena, uint32_t cgroups,
                       struct attributor *attributor, struct event_sink events);

/* Whether something that the capture told of has found no room. */
bool recorded_box_overflowed(const struct recorded_box *recorded);
