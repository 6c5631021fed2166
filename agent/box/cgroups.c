#include "agent/box/cgroups.h"

#include "agent/linux/procfs.h"
#include "common/text.h"

#define CHOICE_NS (900 * NS_PER_MS)

/* In order of preference. Others, such as memory, do not say who used the CPU. */
static const char *const controllers[CGROUP_HIERARCHIES] = {"", "name=systemd", "cpu", "cpuacct",
                                                            "perf_event"};

void cgroups_init(struct cgroups *cgroups, struct arena *arena, uint32_t capacity, struct event_sink sink)
{
    *cgroups = (struct cgroups){.other.tag = CGROUP_TAG_BIT};
    cgroup_table_init(&cgroups->table, arena, capacity, sink);
}

bool cgroups_mounted_whole(void)
{
    struct cgroup_mount mount = {0};
    for (size_t i = 0; i < CGROUP_HIERARCHIES && !mount.whole; i++)
        cgroupfs_find(&mount, controllers[i]);
    return mount.whole;
}

static void choose_other(struct cgroups *cgroups)
{
    for (size_t i = 0; i < CGROUP_HIERARCHIES && !cgroups->other.mount.point[0]; i++)
        if (cgroupfs_populated(&cgroups->candidates[i]))
            cgroups->other.mount = cgroups->candidates[i];
}

void cgroups_next_round(struct cgroups *cgroups, int64_t now_ns)
{
    cgroups->round++;
    if (now_ns < cgroups->choose_ns)
        return;
    cgroups->choose_ns = now_ns + CHOICE_NS;
    bool stamped_in_use = cgroups->has_stamps && ((cgroups->stamps_proven && cgroups->stamped.alive > 0) ||
                                                  cgroupfs_populated(&cgroups->stamped.mount));
    /* A v1 perf_event hierarchy often holds the containers and none of the services. */
    bool enough = stamped_in_use && !*cgroups->stamped.mount.controller;
    if (!enough)
        choose_other(cgroups);
    if (!enough && cgroups->other.mount.point[0])
        cgroups->polled = &cgroups->other;
    else
        cgroups->polled = stamped_in_use && !cgroups->stamps_proven ? &cgroups->stamped : NULL;
}

void cgroups_start(struct cgroups *cgroups, bool has_stamps, int64_t now_ns)
{
    const char *stamped = cgroupfs_sampled_controller();
    cgroups->has_stamps = has_stamps;
    for (size_t i = 0; i < CGROUP_HIERARCHIES; i++) {
        bool is_stamped = has_stamps && strcmp(controllers[i], stamped) == 0;
        struct cgroup_mount *mount = is_stamped ? &cgroups->stamped.mount : &cgroups->candidates[i];
        cgroupfs_find(mount, controllers[i]);
        cgroups->any_mounted |= mount->point[0] != '\0';
    }
    cgroups_next_round(cgroups, now_ns);
    cgroups->must_sweep = true;
    cgroups_tend(cgroups, now_ns);
}

void cgroups_follow(struct cgroups *cgroups, const struct record *record)
{
    if (!cgroups->has_stamps)
        return;
    cgroups->stamps_proven = true;
    cgroup_table_note(&cgroups->table, &cgroups->stamped, record->cgroup.id, record->cgroup.path,
                      (int64_t)record->time_ns, true);
}

static void tend_tree(struct cgroups *cgroups, struct cgroup_tree *tree, int64_t now_ns)
{
    /* With every creation recorded, the same count means that nothing was removed. */
    bool unchanged = tree == &cgroups->stamped && cgroups->stamps_proven && !cgroups->must_sweep &&
                     cgroupfs_count(&tree->mount) == tree->alive;
    if (!unchanged && tree->mount.point[0] && (tree->alive > 0 || cgroupfs_populated(&tree->mount)))
        cgroup_table_sweep(&cgroups->table, tree, now_ns);
    tree->swept_ns = now_ns;
}

void cgroups_tend(struct cgroups *cgroups, int64_t now_ns)
{
    tend_tree(cgroups, &cgroups->stamped, now_ns);
    tend_tree(cgroups, &cgroups->other, now_ns);
    cgroups->must_sweep = false;
}

void cgroups_poll(struct cgroups *cgroups, const struct proc_reader *reader, struct thread *thread,
                  uint32_t pid, int64_t time_ns)
{
    struct cgroup_tree *tree = cgroups->polled;
    if (!tree || thread->cgroup_round == cgroups->round || thread->exited)
        return;
    thread->cgroup_round = cgroups->round;
    char path[CGROUP_PATH_BYTES];
    uint32_t tid = (uint32_t)thread->entry.key;
    if (!procfs_cgroup(pid, tid, tree->mount.controller, path, sizeof(path)))
        return;
    /* v1 shows an exiting thread at the root. One that has gone keeps what it had, or its parent had. */
    bool at_root = strcmp(path, "/") == 0;
    if (proc_reader_fates(reader, pid, tid) & TASK_EXITS && at_root)
        return;
    uint64_t id = at_root ? CGROUP_ROOT_ID : cgroupfs_id(&tree->mount, path);
    if (id && !at_root)
        cgroup_table_note(&cgroups->table, tree, id, path, time_ns, false);
    if (id)
        thread->cgroup_key = id | tree->tag;
}

/* For a cgroup that was evicted from the table, or whose record was lost. */
static const char *look_up(struct cgroups *cgroups, const struct record *sample)
{
    const struct cgroup_mount *mount = &cgroups->stamped.mount;
    uint64_t id = sample->sample.cgroup_id;
    char path[CGROUP_PATH_BYTES];
    bool found = cgroupfs_path(mount, id, path) ||
                 (procfs_cgroup(sample->pid, sample->tid, mount->controller, path, sizeof(path)) &&
                  (!mount->point[0] || cgroupfs_id(mount, path) == id));
    if (!found)
        return NULL;
    cgroup_table_note(&cgroups->table, &cgroups->stamped, id, path, (int64_t)sample->time_ns, false);
    return cgroup_table_path(&cgroups->table, id);
}

const char *cgroups_path(struct cgroups *cgroups, const struct record *sample, const struct thread *thread)
{
    const char *path;
    if (sample->sample.cgroup_id > CGROUP_ROOT_ID) {
        cgroups->stamps_proven = true;
        path = cgroup_table_path(&cgroups->table, sample->sample.cgroup_id);
        path = path ? path : look_up(cgroups, sample);
    } else if (cgroups->polled && thread && (thread->cgroup_key & ~CGROUP_TAG_BIT) != CGROUP_ROOT_ID) {
        path = cgroup_table_path(&cgroups->table, thread->cgroup_key);
    } else {
        path = cgroups->has_stamps || cgroups->any_mounted ? "/" : NULL;
    }
    return path ? path : "";
}

bool cgroups_v2_path(struct cgroups *cgroups, uint64_t id, char path[CGROUP_PATH_BYTES])
{
    const struct cgroup_tree *tree =
        cgroups->has_stamps && !*cgroups->stamped.mount.controller           ? &cgroups->stamped
        : cgroups->other.mount.point[0] && !*cgroups->other.mount.controller ? &cgroups->other
                                                                             : NULL;
    const char *known = id == CGROUP_ROOT_ID ? "/"
                        : tree               ? cgroup_table_path(&cgroups->table, id | tree->tag)
                                             : NULL;
    return known ? text_copy(path, CGROUP_PATH_BYTES, known)
                 : cgroupfs_path(tree ? &tree->mount : &cgroups->candidates[0], id, path);
}
