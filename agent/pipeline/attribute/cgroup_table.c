#include "agent/pipeline/attribute/cgroup_table.h"

#define FOR_EACH_CGROUP(cgroup, table)                                                                       \
    for (struct cgroup * (cgroup) = lru_oldest(&(table)->entries); (cgroup);                                 \
         (cgroup) = lru_newer(&(table)->entries, cgroup))

enum {
    MEAN_PATH_BYTES = 96
};

struct cgroup {
    struct lru_entry entry;
    char *path;
    int64_t alive_ns; /* when it was last known to exist */
    uint32_t sweep;   /* the last that found it, or 0 */
    bool removed;
};

void cgroup_table_init(struct cgroup_table *table, struct arena *arena, uint32_t capacity,
                       struct event_sink sink)
{
    *table = (struct cgroup_table){.sink = sink};
    lru_init(&table->entries, arena, capacity, sizeof(struct cgroup));
    heap_init(&table->paths, arena, capacity * MEAN_PATH_BYTES + CGROUP_PATH_BYTES + 16);
}

const char *cgroup_table_path(struct cgroup_table *table, uint64_t key)
{
    const struct cgroup *cgroup = lru_use(&table->entries, key);
    return cgroup ? cgroup->path : NULL;
}

static void forget(struct cgroup_table *table, struct cgroup *cgroup)
{
    heap_free(cgroup->path);
    lru_remove(&table->entries, cgroup);
}

static bool evict_one(struct cgroup_table *table, bool may_be_alive)
{
    struct cgroup *victim = NULL;
    FOR_EACH_CGROUP (cgroup, table) {
        if (cgroup->removed) {
            victim = cgroup;
            break;
        }
    }
    table->overflowed |= !victim;
    if (!victim && may_be_alive)
        victim = lru_oldest(&table->entries);
    if (victim)
        forget(table, victim);
    return victim;
}

static struct cgroup *add(struct cgroup_table *table, uint64_t key, const char *path, bool may_evict)
{
    char *copy = NULL;
    while (lru_full(&table->entries) || !(copy = heap_copy_string(&table->paths, path)))
        if (!evict_one(table, may_evict))
            return NULL;
    struct cgroup *cgroup = lru_add(&table->entries, key);
    cgroup->path = copy;
    return cgroup;
}

static bool lives_in(const struct cgroup *cgroup, const struct cgroup_tree *tree)
{
    return !cgroup->removed && (cgroup->entry.key & CGROUP_TAG_BIT) == tree->tag;
}

static void report_removal(struct cgroup_table *table, struct cgroup_tree *tree, struct cgroup *cgroup,
                           int64_t time_ns)
{
    int64_t window_ns = GREATER(time_ns - GREATER(cgroup->alive_ns, tree->swept_ns), 1);
    cgroup->removed = true;
    tree->alive--;
    table->sink.emit(table->sink.context,
                     &(struct audit_event){WIRE_EVENT(CGROUP_REMOVE), time_ns, window_ns,
                                           cgroup->entry.key & ~CGROUP_TAG_BIT, cgroup->path, NULL});
}

static void report_creation(struct cgroup_table *table, struct cgroup_tree *tree,
                            const struct audit_event *event)
{
    /* Two cannot share a path, so an earlier one has gone. */
    FOR_EACH_CGROUP (cgroup, table)
        if (lives_in(cgroup, tree) && (cgroup->entry.key & ~CGROUP_TAG_BIT) < event->id &&
            strcmp(cgroup->path, event->path) == 0)
            report_removal(table, tree, cgroup, event->time_ns - 1);
    tree->alive++;
    table->sink.emit(table->sink.context, event);
}

enum witness {
    BY_RECORD,
    BY_SAMPLE,
    BY_SWEEP,
};

/* Ids only grow, which tells a new cgroup from an old one that did not fit. */
static struct cgroup *note(struct cgroup_table *table, struct cgroup_tree *tree, uint64_t id,
                           const char *path, int64_t time_ns, enum witness witness, uint64_t highest_id)
{
    struct cgroup *cgroup = lru_find(&table->entries, id | tree->tag);
    if (cgroup && (witness == BY_RECORD || strcmp(cgroup->path, path) == 0))
        return cgroup;
    bool renamed = cgroup;
    if (renamed)
        forget(table, cgroup);
    bool is_new =
        !renamed && tree->swept_ns && (witness == BY_RECORD || !table->overflowed || id > highest_id);
    if (is_new)
        report_creation(table, tree,
                        &(struct audit_event){WIRE_EVENT(CGROUP_CREATE), time_ns,
                                              witness == BY_RECORD ? 0 : GREATER(time_ns - tree->swept_ns, 1),
                                              id, path, NULL});
    tree->highest_id = GREATER(tree->highest_id, id);
    cgroup = add(table, id | tree->tag, path, is_new || witness != BY_SWEEP);
    if (cgroup)
        cgroup->alive_ns = time_ns;
    return cgroup;
}

void cgroup_table_note(struct cgroup_table *table, struct cgroup_tree *tree, uint64_t id, const char *path,
                       int64_t time_ns, bool recorded)
{
    note(table, tree, id, path, time_ns, recorded ? BY_RECORD : BY_SAMPLE, tree->highest_id);
}

struct sweep {
    struct cgroup_table *table;
    struct cgroup_tree *tree;
    int64_t now_ns;
    uint64_t highest_id; /* before the sweep, which does not meet cgroups in the order of their ids */
    long found;
};

static void sweep_cgroup(void *context, uint64_t id, const char *path)
{
    struct sweep *sweep = context;
    struct cgroup *cgroup =
        note(sweep->table, sweep->tree, id, path, sweep->now_ns, BY_SWEEP, sweep->highest_id);
    if (cgroup)
        cgroup->sweep = sweep->table->sweeps;
    sweep->found++;
}

void cgroup_table_sweep(struct cgroup_table *table, struct cgroup_tree *tree, int64_t now_ns)
{
    struct sweep sweep = {table, tree, now_ns, tree->highest_id, 0};
    table->sweeps++;
    bool whole = cgroupfs_walk(&tree->mount, sweep_cgroup, &sweep) && tree->mount.whole;
    FOR_EACH_CGROUP (cgroup, table) {
        if (!lives_in(cgroup, tree) || cgroup->sweep == table->sweeps)
            continue;
        /* Where the walk could not see everything, it takes an earlier sighting and a second look. */
        if (whole || ((cgroup->sweep || tree->mount.whole) && !cgroupfs_id(&tree->mount, cgroup->path)))
            report_removal(table, tree, cgroup, now_ns);
    }
    if (whole && table->overflowed && tree->alive > sweep.found)
        table->removals_unnamed += (uint64_t)(tree->alive - sweep.found);
    tree->alive = sweep.found;
    tree->swept_ns = now_ns;
}
