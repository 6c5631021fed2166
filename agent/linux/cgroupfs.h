/* Finds and walks mounted cgroup hierarchies. A cgroup's id is its folder's inode number. */
#pragma once

#include "common/base.h"

enum {
    CGROUP_ROOT_ID = 1,
    CGROUP_PATH_BYTES = 4096,
};

struct cgroup_mount {
    const char *controller; /* as /proc/PID/cgroup names it; "" for v2 */
    char point[128];        /* "" if it is not mounted */
    char base[128];         /* the cgroup at the mount point, or "" for the root */
    bool whole;             /* the mount point is the hierarchy's true root */
};

/* The hierarchy whose ids the kernel puts in samples: v1's with the perf_event controller, or else v2. */
const char *cgroupfs_sampled_controller(void);

void cgroupfs_find(struct cgroup_mount *mount, const char *controller);

/* Whether there is any cgroup below the root. */
bool cgroupfs_populated(const struct cgroup_mount *mount);

/* How many cgroups lie below the root, or -1 where only a walk can tell. */
long cgroupfs_count(const struct cgroup_mount *mount);

/* Visits each cgroup below the root. Returns false if part of the tree could not be read. */
bool cgroupfs_walk(const struct cgroup_mount *mount,
                   void (*visit)(void *context, uint64_t id, const char *path), void *context);

/* 0 if there is no such cgroup. */
uint64_t cgroupfs_id(const struct cgroup_mount *mount, const char *path);

/* Needs CAP_DAC_READ_SEARCH. */
bool cgroupfs_path(const struct cgroup_mount *mount, uint64_t id, char path[CGROUP_PATH_BYTES]);

/* The agent knows a cgroup by its inode number. A 32-bit kernel's id has a generation above that, from 1. */
static inline uint64_t cgroupfs_inode(uint64_t id)
{
    return id >> 32 == 1 ? (uint32_t)id : id;
}
