#include "agent/sources/processes/cgroup_sizes.h"

#include "agent/linux/procfs.h"
#include "common/text.h"

enum {
    LARGEST = 4,
    GROWING = 3,
};

struct sized_cgroup {
    struct lru_entry entry; /* by a hash of its path */
    struct resident memory;
    bool is_chosen;
    char path[FIGURE_SUBJECT_BYTES - 64];
};

#define FOR_EACH_CGROUP(cgroup, sizes)                                                                       \
    for (struct sized_cgroup * (cgroup) = lru_oldest(&(sizes)->entries); (cgroup);                           \
         (cgroup) = lru_newer(&(sizes)->entries, (cgroup)))

void cgroup_sizes_init(struct cgroup_sizes *sizes, struct arena *arena, uint32_t capacity)
{
    *sizes = (struct cgroup_sizes){0};
    lru_init(&sizes->entries, arena, capacity, sizeof(struct sized_cgroup));
}

/* In the hierarchy that the profiles use. Returns what is in none that has an entry. */
static uint32_t sum(struct cgroup_sizes *sizes, const struct process_table *table)
{
    const struct cgroups *cgroups = &table->box->cgroups;
    const char *controller = (cgroups->polled ? cgroups->polled : &cgroups->stamped)->mount.controller;
    uint32_t unplaced_kb = table->unwatched_kb;
    FOR_EACH_WATCHED (process, table) {
        char path[CGROUP_PATH_BYTES];
        uint32_t pid = (uint32_t)process->entry.key;
        if (process->is_kernel_thread || process_has_gone(table, process) ||
            !procfs_cgroup(pid, pid, controller ? controller : "", path, sizeof(path)))
            continue;
        uint64_t key = hash_bytes(0, path, strlen(path));
        struct sized_cgroup *cgroup = lru_find(&sizes->entries, key);
        if (!cgroup && strlen(path) < sizeof(cgroup->path) && (cgroup = lru_add(&sizes->entries, key))) {
            text_copy(cgroup->path, sizeof(cgroup->path), path);
            cgroup->memory.told_ms = sizes->others.told_ms;
        }
        *(cgroup ? &cgroup->memory.rss_kb : &unplaced_kb) += process->memory.rss_kb;
    }
    return unplaced_kb;
}

/* One that has shrunk has changed as much as one that has grown. */
static void choose(struct cgroup_sizes *sizes, bool by_change)
{
    struct sized_cgroup *best = NULL;
    int64_t most = 0;
    FOR_EACH_CGROUP (cgroup, sizes) {
        int64_t growth_kb = resident_growth_kb(&cgroup->memory);
        int64_t score = by_change ? GREATER(growth_kb, -growth_kb) : cgroup->memory.rss_kb;
        if (score > most && !cgroup->is_chosen) {
            best = cgroup;
            most = score;
        }
    }
    if (best)
        best->is_chosen = true;
}

static bool tell(struct figure_sheet *sheet, struct resident *memory, const char *path)
{
    struct figure_line line = {0};
    figure_put(&line, FIGURE_CGROUP_RSS, memory->rss_kb);
    figure_put(&line, FIGURE_CGROUP_GROWTH, resident_growth_kb(memory));
    return sheet && figure_sheet_add(sheet, &line, &memory->told_ms, "%s", path);
}

void cgroup_sizes_tell(struct cgroup_sizes *sizes, const struct process_table *table,
                       struct figure_sheet *sheet)
{
    if (!table->box->cgroups.any_mounted)
        return;
    struct resident others = sizes->others;
    uint32_t unplaced_kb = others.rss_kb = sum(sizes, table);
    uint32_t now_ms = sheet ? sheet->now_ms : table->scanned_ms;
    for (int i = 0; i < LARGEST + GROWING; i++)
        choose(sizes, i >= LARGEST);
    for (struct sized_cgroup *cgroup = lru_oldest(&sizes->entries), *next; cgroup; cgroup = next) {
        struct resident *memory = &cgroup->memory;
        next = lru_newer(&sizes->entries, cgroup);
        if (!cgroup->is_chosen || !tell(sheet, memory, cgroup->path)) {
            others.rss_kb += memory->rss_kb;
            others.told_kb += memory->told_kb;
        }
        *memory = (struct resident){0, memory->rss_kb, now_ms};
        cgroup->is_chosen = false;
        if (!memory->told_kb)
            lru_remove(&sizes->entries, cgroup);
    }
    if (others.rss_kb || others.told_kb)
        tell(sheet, &others, FIGURE_OTHERS);
    sizes->others = (struct resident){0, unplaced_kb, now_ms};
}
