#include "agent/pipeline/attribute/tasks.h"

#include "common/text.h"

enum {

    LIGHT_WEIGHT = 32,
    FAIR_SHARES = 8,
};

void tasks_init(struct tasks *tasks, struct arena *arena, struct task_capacity capacity,
                struct modules *modules, struct box *box)
{
    *tasks = (struct tasks){.modules = modules, .box = box, .capacity = capacity, .round = 1};
    lru_init(&tasks->threads, arena, capacity.threads, sizeof(struct thread));
    lru_init(&tasks->processes, arena, capacity.processes, sizeof(struct process));
    mappings_init(&tasks->mappings, arena, capacity.mappings);
}

void tasks_forget_thread(struct tasks *tasks, struct thread *thread)
{
    if (thread)
        lru_remove(&tasks->threads, thread);
}

void tasks_forget_process(struct tasks *tasks, struct process *process)
{
    if (!process)
        return;
    mappings_release(&tasks->mappings, process->mappings);
    lru_remove(&tasks->processes, process);
}

static struct thread *fresh_thread(struct tasks *tasks, uint32_t tid)
{
    tasks_forget_thread(tasks, lru_find(&tasks->threads, tid));
    if (lru_full(&tasks->threads)) {
        struct thread *oldest = lru_oldest(&tasks->threads);
        tasks->evicted |= oldest->named && !oldest->exited;
        tasks_forget_thread(tasks, oldest);
    }
    return lru_add(&tasks->threads, tid);
}

static bool evict_other(struct tasks *tasks, const struct process *kept)
{
    struct process *oldest = lru_oldest(&tasks->processes);
    if (oldest == kept)
        return false;
    tasks->evicted |= oldest->mappings && !oldest->exited;
    tasks_forget_process(tasks, oldest);
    return true;
}

static struct process *fresh_process(struct tasks *tasks, uint32_t pid)
{
    tasks_forget_process(tasks, lru_find(&tasks->processes, pid));
    if (lru_full(&tasks->processes))
        evict_other(tasks, NULL);
    return lru_add(&tasks->processes, pid);
}

static bool is_backed(const struct tasks *tasks, const struct mapping_record *mapping)
{

    return mapping->inode ? mapping_record_is_file(mapping)
                          : text_list_has(tasks->box->kernel_pages, ' ', mapping->path);
}

static bool thin(struct tasks *tasks, mapping_list list)
{
    tasks->evicted = true;
    return mappings_thin(&tasks->mappings, list);
}

/* In a table of that capacity. Whoever has more than a fair share of it pays before any other process does.
 */
static bool make_room(struct tasks *tasks, const struct process *kept, uint32_t capacity)
{
    const struct process *oldest = lru_oldest(&tasks->processes);
    if (oldest->exited && evict_other(tasks, kept))
        return true;
    const struct mappings *pool = &tasks->mappings;
    mapping_list heaviest = 0;
    for (const struct process *process = oldest; process; process = lru_newer(&tasks->processes, process))
        if (mappings_weight(pool, process->mappings) > mappings_weight(pool, heaviest))
            heaviest = process->mappings;
    bool unfair = mappings_weight(pool, heaviest) > GREATER(capacity / FAIR_SHARES, LIGHT_WEIGHT);
    return (unfair && thin(tasks, heaviest)) || evict_other(tasks, kept);
}

bool tasks_add_node(struct tasks *tasks, struct process *process, struct mapping node)
{
    struct mappings *pool = &tasks->mappings;
    if (mappings_weight(pool, process->mappings) >= tasks->capacity.weight_max)
        thin(tasks, process->mappings);
    while (mappings_full(pool)) {
        if (make_room(tasks, process, pool->capacity))
            continue;
        if (node.module)
            module_release(node.module);
        return false;
    }
    process->mappings = mappings_push(pool, process->mappings, node);
    return true;
}

/* A file that there is no room for becomes a hole. */
static struct mapping node_for(struct tasks *tasks, const struct process *process,
                               const struct mapping_record *mapping)
{
    if (!is_backed(tasks, mapping))
        return mapping_of(mapping, NULL);
    struct module *module;
    while (!(module = modules_acquire(tasks->modules, mapping)) &&
           make_room(tasks, process, tasks->modules->table.capacity))
        continue;
    struct mapping node = mapping_of(mapping, module);
    node.hole = !module;
    tasks->overflowed |= !module;
    return node;
}

bool tasks_add_mapping(struct tasks *tasks, struct process *process, const struct mapping_record *mapping)
{
    return tasks_add_node(tasks, process, node_for(tasks, process, mapping));
}

void process_set_name(struct process *process, const char *comm)
{
    text_copy(process->name, sizeof(process->name), comm);
    process->name_is_whole = *comm && strlen(comm) < COMM_BYTES - 1;
}

static void complete_name(struct process *process, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (process->name_is_whole || !slash || !*process->name || !comm_is_of(process->name, slash + 1))
        return;
    text_copy(process->name, sizeof(process->name), slash + 1);
    process->name_is_whole = true;
}

void process_note_reuse(struct process *process, const struct mapping *node)
{
    process->reused_start = process->reused_end ? LESSER(process->reused_start, node->start) : node->start;
    process->reused_end = GREATER(process->reused_end, mapping_end(node));
}

static bool has_lapsed(const struct tasks *tasks, bool stale, int64_t read_ns)
{
    return stale && tasks->time_ns > read_ns;
}

struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = lru_use(&tasks->threads, tid);
    if (thread && !has_lapsed(tasks, thread->stale, thread->read_ns))
        return thread;
    if (!thread)
        thread = fresh_thread(tasks, tid);
    tasks->box->read_thread(tasks->box, thread, pid);
    return thread;
}

struct process *tasks_process(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct process *process = lru_use(&tasks->processes, pid);
    if (!process)
        process = fresh_process(tasks, pid);
    process->exited &= tid == pid; /* it has outlived its main thread */
    tasks->box->read_process(tasks->box, process, tid);
    return process;
}

struct file_user tasks_user(const struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct file_user user = {.tid = tid};
    for (size_t i = 0; i < COUNT_OF(user.relatives); i++) {
        user.relatives[i] = pid;
        const struct process *process = lru_find(&tasks->processes, pid);
        pid = process ? process->parent : 0;
    }
    return user;
}

static bool in_gap(const struct tasks *tasks)
{
    return tasks->gap_round == tasks->round;
}

/* In a gap, what a record says is believed for the rest of the round, and then checked. */
static void follow_comm(struct tasks *tasks, const struct record *record)
{
    int64_t believed_ns = in_gap(tasks) ? tasks_now_ns(tasks) : 0;
    struct thread *thread = lru_use(&tasks->threads, record->tid);
    if (!thread)
        thread = fresh_thread(tasks, record->tid);
    text_copy(thread->comm, sizeof(thread->comm), record->comm);
    thread->named = true;
    thread->exited = false;
    thread->stale = in_gap(tasks);
    thread->followed = true;
    thread->read_ns = believed_ns;
    struct process *process = lru_use(&tasks->processes, record->pid);
    if (record->kind != RECORD_EXEC) {
        /* BusyBox starts an applet as /proc/self/exe, and then says which it is. */
        if (process && strcmp(process->name, "exe") == 0)
            process_set_name(process, record->comm);
        return;
    }
    if (!process ||
        mappings_weight(&tasks->mappings, process->mappings) >= tasks->capacity.weight_past_exec) {
        struct process old = process ? *process : (struct process){0};
        process = fresh_process(tasks, record->pid);
        process->parent = old.parent;
        process->born_ns = old.born_ns;
        process->known = true;
    }
    process->exited = false;
    process->awaits_program = true;
    process_set_name(process, record->comm);
    process->stale = in_gap(tasks);
    process->followed = true;
    process->read_ns = believed_ns;
}

/* A child in a gap is checked at its first sample, since its exec may be among what was lost. So its parent
 * need not be read for it. */
static void inherit_thread(struct tasks *tasks, const struct record *record)
{
    const struct thread *origin = in_gap(tasks) ? lru_find(&tasks->threads, record->parent.tid)
                                                : tasks_thread(tasks, record->parent.pid, record->parent.tid);
    struct thread parent = origin ? *origin : (struct thread){0};
    struct thread *thread = fresh_thread(tasks, record->tid);
    memcpy(thread->comm, parent.comm, sizeof(thread->comm));
    thread->named = true;
    thread->stale = in_gap(tasks) || parent.stale;
    thread->read_ns = in_gap(tasks) ? 0 : parent.read_ns;
    thread->followed = true;
    thread->cgroup_key = parent.cgroup_key;
    if (!parent.named)
        tasks_forget_thread(tasks, thread);
}

/* The child of a parent that cannot be read is read for itself if it is sampled. */
static void inherit_process(struct tasks *tasks, const struct record *record)
{
    const struct process *origin = in_gap(tasks)
                                       ? lru_find(&tasks->processes, record->parent.pid)
                                       : tasks_process(tasks, record->parent.pid, record->parent.tid);
    struct process parent = origin ? *origin : (struct process){0};
    mapping_list mappings = mappings_share(&tasks->mappings, record->parent.made_up ? 0 : parent.mappings);
    struct process *process = fresh_process(tasks, record->pid);
    process->mappings = mappings;
    process->parent = record->parent.pid;
    process->born_ns = (int64_t)record->time_ns;
    process->reused_start = parent.reused_start;
    process->reused_end = parent.reused_end;
    process->known = parent.known;
    process->name_is_whole = parent.name_is_whole && !record->parent.made_up;
    text_copy(process->name, sizeof(process->name), record->parent.made_up ? "" : parent.name);
    process->followed = true;
    process->stale = in_gap(tasks) || parent.stale;
    process->read_ns = in_gap(tasks) ? 0 : parent.read_ns;
}

static void follow_fork(struct tasks *tasks, const struct record *record)
{
    inherit_thread(tasks, record);
    if (record->pid != record->parent.pid)
        inherit_process(tasks, record);
}

static void follow_exit(struct tasks *tasks, const struct record *record)
{
    uint32_t *slot = &tasks->exited[tasks->exits++ % COUNT_OF(tasks->exited)];
    struct thread *thread = lru_find(&tasks->threads, *slot);
    struct process *process = lru_find(&tasks->processes, *slot);
    void (*retire)(struct lru *, void *) = tasks->capacity.keeps_exited ? lru_demote : lru_remove;
    if (thread && thread->exited)
        retire(&tasks->threads, thread);
    if (process && process->exited) {
        if (!tasks->capacity.keeps_exited)
            mappings_release(&tasks->mappings, process->mappings);
        retire(&tasks->processes, process);
    }

    *slot = record->tid;
    if ((thread = lru_find(&tasks->threads, record->tid)))
        thread->exited = true;
    if ((process = lru_find(&tasks->processes, record->tid)))
        process->exited = true;
}

static void follow_mapping(struct tasks *tasks, const struct record *record)
{

    struct process *process = lru_use(&tasks->processes, record->pid);
    if (!process || !process->known)
        return;
    struct mapping node = node_for(tasks, process, &record->mapping);
    node.is_program = process->awaits_program;
    process->awaits_program = false;
    complete_name(process, record->mapping.path);

    const struct mapping *old = mappings_overlap(&tasks->mappings, process->mappings, &node);
    bool agrees = old && mapping_agrees(old, &node);
    if (old && !old->hole && !agrees)
        process_note_reuse(process, &node);
    process->followed = true;
    node.unproven = process->stale && mapping_overlaps(&node, process->reused_start, process->reused_end);
    /* A JIT makes the same pages executable over and over. */
    if (agrees && old->unproven == node.unproven && mapping_contains(old, &node)) {
        if (node.module)
            module_release(node.module);
    } else if (!tasks_add_node(tasks, process, node)) {
        tasks->overflowed = true;
        tasks_forget_process(tasks, process);
    }
}

void tasks_follow(struct tasks *tasks, const struct record *record)
{
    if (!record->tid) /* outside the agent's PID namespace */
        return;
    if (record->kind == RECORD_FORK)
        follow_fork(tasks, record);
    else if (record->kind == RECORD_EXIT)
        follow_exit(tasks, record);
    else if (record->kind == RECORD_MAPPING)
        follow_mapping(tasks, record);
    else
        follow_comm(tasks, record);
}

void tasks_note_gap(struct tasks *tasks)
{
    tasks->gap_round = tasks->round;
    for (struct thread *thread = lru_oldest(&tasks->threads); thread;
         thread = lru_newer(&tasks->threads, thread)) {
        thread->stale = true;
        if (thread->followed)
            thread->read_ns = 0;
    }
    for (struct process *process = lru_oldest(&tasks->processes); process;
         process = lru_newer(&tasks->processes, process)) {
        process->stale = true;
        if (process->followed)
            process->read_ns = 0;
    }
}
