/* Gives each sample its cgroup's path.
 *
 * The kernel stamps samples with an id in the hierarchy that has the perf_event controller. That is not
 * enough on an old kernel, or where the box keeps its services in some other hierarchy and every stamp reads
 * "/". The cgroup is then read from /proc, in the first hierarchy that is found to be in use. */
#pragma once

#include "agent/box/proc_reading.h"
#include "agent/pipeline/attribute/cgroup_table.h"

enum {
    CGROUP_HIERARCHIES = 5
};

struct cgroups {
    struct cgroup_table table;
    struct cgroup_tree stamped;
    struct cgroup_tree other; /* its mount point is "" until one is chosen */
    struct cgroup_mount candidates[CGROUP_HIERARCHIES];

    bool has_stamps;
    bool stamps_proven; /* some kernels stamp "/" on everything until a controller is enabled */
    bool any_mounted;
    bool must_sweep;
    struct cgroup_tree *polled; /* the tree to read from /proc in this round, or NULL */
    int64_t choose_ns;          /* when to look again at which hierarchies are in use */
    uint32_t round;
};

void cgroups_init(struct cgroups *cgroups, struct arena *arena, uint32_t capacity, struct event_sink sink);
void cgroups_start(struct cgroups *cgroups, bool has_stamps, int64_t now_ns);
void cgroups_next_round(struct cgroups *cgroups, int64_t now_ns);
void cgroups_follow(struct cgroups *cgroups, const struct record *record);

/* Looks for removals, and for creations that had no record. */
void cgroups_tend(struct cgroups *cgroups, int64_t now_ns);

/* Brings a thread's cgroup up to date, in the rounds where `polled` is set. */
void cgroups_poll(struct cgroups *cgroups, const struct proc_reader *reader, struct thread *thread,
                  uint32_t pid, int64_t time_ns);

/* "" if it cannot be found. The thread is NULL for the idle task. */
const char *cgroups_path(struct cgroups *cgroups, const struct record *sample, const struct thread *thread);

/* The path of an id in the v2 hierarchy, which is the one that BPF speaks of. It reports no event. */
bool cgroups_v2_path(struct cgroups *cgroups, uint64_t id, char path[CGROUP_PATH_BYTES]);

/* Whether any hierarchy that the agent can use is mounted at its root. */
bool cgroups_mounted_whole(void);
