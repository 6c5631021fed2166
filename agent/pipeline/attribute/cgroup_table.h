/* The paths of cgroups by id, and the events of their creation and removal.
 *
 * The kernel has a record for a creation but none for a removal, so removals are found by sweeping the
 * mounted hierarchy. A removed cgroup keeps its entry until the room is needed, for samples still unread. */
#pragma once

#include "agent/linux/cgroupfs.h"
#include "agent/pipeline/attribute/attributed.h"
#include "common/heap.h"
#include "common/lru.h"

/* One hierarchy. Ids are unique only within it, so `tag` is added to them to make keys. */
struct cgroup_tree {
    struct cgroup_mount mount;
    uint64_t tag;
    uint64_t highest_id;
    long alive; /* cgroups that exist, as far as the agent knows, in the table or not */
    int64_t swept_ns;
};

struct cgroup_table {
    struct lru entries;
    struct heap paths;
    struct event_sink sink;
    uint32_t sweeps;
    bool overflowed;           /* a cgroup that exists is not in the table */
    uint64_t removals_unnamed; /* of such cgroups */
};

#define CGROUP_TAG_BIT (UINT64_C(1) << 63)

void cgroup_table_init(struct cgroup_table *table, struct arena *arena, uint32_t capacity,
                       struct event_sink sink);

/* NULL if the key is not there. */
const char *cgroup_table_path(struct cgroup_table *table, uint64_t key);

/* Notes a cgroup that turned up at time_ns, and reports its creation if it is new. `recorded` says that this
 * is the kernel's record of that creation. */
void cgroup_table_note(struct cgroup_table *table, struct cgroup_tree *tree, uint64_t id, const char *path,
                       int64_t time_ns, bool recorded);

/* Compares the table with the hierarchy, and reports what differs. A tree's first sweep, when its swept_ns
 * is 0, reports nothing. */
void cgroup_table_sweep(struct cgroup_table *table, struct cgroup_tree *tree, int64_t now_ns);
