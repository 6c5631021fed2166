#include "agent/attribute/tasks.h"

#include "agent/linux/procfs.h"
#include "common/text.h"

enum {
    THREADS_PER_PROCESS = 2,
    MAPPINGS_PER_PROCESS = 8,
    MAPPINGS_MAX = 4096, /* of one process */
    /* What cannot be read again needs more room. */
    OFFLINE_ROOM = 3,
    OFFLINE_MAPPINGS_MAX = 32768,
    OFFLINE_EXEC_KEEPS = 512,
};

void tasks_init(struct tasks *tasks, struct arena *arena, uint32_t processes, bool offline,
                struct modules *modules, struct look_ahead look_ahead)
{
    uint32_t room = offline ? OFFLINE_ROOM * processes : processes;
    *tasks = (struct tasks){.modules = modules, .look_ahead = look_ahead, .offline = offline};
    lru_init(&tasks->threads, arena, room * THREADS_PER_PROCESS, sizeof(struct thread));
    lru_init(&tasks->processes, arena, processes, sizeof(struct process));
    mappings_init(&tasks->mappings, arena, room * MAPPINGS_PER_PROCESS);
}

static unsigned fates_of(const struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    return tasks->look_ahead.fates(tasks->look_ahead.context, pid, tid);
}

static void forget_thread(struct tasks *tasks, struct thread *thread)
{
    if (thread)
        lru_remove(&tasks->threads, thread);
}

static void forget_process(struct tasks *tasks, struct process *process)
{
    if (!process)
        return;
    mappings_release(&tasks->mappings, process->mappings);
    lru_remove(&tasks->processes, process);
}

static struct thread *fresh_thread(struct tasks *tasks, uint32_t tid)
{
    forget_thread(tasks, lru_find(&tasks->threads, tid));
    if (lru_full(&tasks->threads)) {
        struct thread *oldest = lru_oldest(&tasks->threads);
        tasks->overflowed |= tasks->offline && oldest->named && !oldest->exited;
        forget_thread(tasks, oldest);
    }
    return lru_add(&tasks->threads, tid);
}

static bool evict_other(struct tasks *tasks, const struct process *kept)
{
    struct process *oldest = lru_oldest(&tasks->processes);
    if (oldest == kept)
        return false;
    tasks->overflowed |= tasks->offline && oldest->mappings && !oldest->exited;
    forget_process(tasks, oldest);
    return true;
}

static struct process *fresh_process(struct tasks *tasks, uint32_t pid)
{
    forget_process(tasks, lru_find(&tasks->processes, pid));
    if (lru_full(&tasks->processes))
        evict_other(tasks, NULL);
    return lru_add(&tasks->processes, pid);
}

static bool is_backed(const struct tasks *tasks, const struct mapping_record *mapping)
{
    const char *kernel_pages = tasks->offline ? "[vdso] [vsyscall] [vectors] [sigpage] [uprobes]" : "[vdso]";
    return mapping->inode ? mapping->path[0] == '/' : text_list_has(kernel_pages, ' ', mapping->path);
}

/* False if the process has all that it may. It must be the newest, so that others make room for it. */
static bool add_mapping(struct tasks *tasks, struct process *process, const struct mapping_record *mapping)
{
    uint32_t most = tasks->offline ? OFFLINE_MAPPINGS_MAX : MAPPINGS_MAX;
    if (mappings_length(&tasks->mappings, process->mappings) >= LESSER(tasks->mappings.capacity / 2, most))
        return false;
    while (mappings_full(&tasks->mappings))
        if (!evict_other(tasks, process))
            return false;
    struct module *module = NULL;
    while (is_backed(tasks, mapping) && !(module = modules_acquire(tasks->modules, mapping)))
        if (!evict_other(tasks, process))
            return false;
    process->mappings = mappings_add(&tasks->mappings, process->mappings, mapping, module);
    return true;
}

struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = lru_use(&tasks->threads, tid);
    if (thread)
        return thread;
    thread = fresh_thread(tasks, tid);
    if (tasks->offline) {
        text_append(thread->comm, sizeof(thread->comm), ":%d", (int)tid); /* as perf calls it */
        return thread;
    }
    tasks->modules->novel_round = tasks->modules->round;
    /* /proc first: whatever changed before that read has its record in a ring by the time of the look ahead.
     */
    thread->named = procfs_comm(pid, tid, thread->comm) && !(fates_of(tasks, pid, tid) & ~TASK_EXITS);
    return thread;
}

struct loading {
    struct tasks *tasks;
    struct process *process;
};

static bool load_mapping(void *context, const struct mapping_record *mapping)
{
    struct loading *loading = context;
    bool added = add_mapping(loading->tasks, loading->process, mapping);
    loading->tasks->overflowed |= !added;
    return added;
}

struct process *tasks_process(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    uint32_t round = tasks->modules->round;
    struct process *process = lru_use(&tasks->processes, pid);
    if (process &&
        (process->known || tasks->offline || (process->tried_tid == tid && process->tried_round == round))) {
        process->exited &= tid == pid; /* it has outlived its main thread */
        return process;
    }
    process = fresh_process(tasks, pid);
    if (tasks->offline)
        return process;
    tasks->modules->novel_round = round;
    procfs_mappings(pid, tid, load_mapping, &(struct loading){tasks, process});
    if (!process->mappings && tid != pid) /* the thread has ended, and its process may not have */
        procfs_mappings(pid, pid, load_mapping, &(struct loading){tasks, process});
    if (process->mappings && fates_of(tasks, pid, tid) & TASK_REPLACED)
        process = fresh_process(tasks, pid);
    process->known = process->mappings != 0;
    process->tried_tid = tid;
    process->tried_round = round;
    return process;
}

void tasks_ancestors(const struct tasks *tasks, uint32_t pid, struct file_user *user)
{
    for (size_t i = 0; i < COUNT_OF(user->relatives); i++) {
        user->relatives[i] = pid;
        const struct process *process = lru_find(&tasks->processes, pid);
        pid = process ? process->parent : 0;
    }
}

static bool preload_process(void *context, uint32_t pid)
{
    struct tasks *tasks = context;
    struct process *process = tasks_process(tasks, pid, pid);
    if (process->known)
        tasks_thread(tasks, pid, pid);
    else
        forget_process(tasks, process); /* a kernel thread */
    return tasks->processes.count < LESSER(tasks->processes.capacity / 2, 256) &&
           tasks->mappings.count < tasks->mappings.capacity / 2;
}

void tasks_preload(struct tasks *tasks)
{
    procfs_processes(preload_process, tasks);
}

static void follow_comm(struct tasks *tasks, const struct record *record)
{
    struct thread *thread = lru_use(&tasks->threads, record->tid);
    if (!thread)
        thread = fresh_thread(tasks, record->tid);
    text_copy(thread->comm, sizeof(thread->comm), record->comm);
    thread->named = true;
    thread->exited = false;
    if (record->kind != RECORD_EXEC)
        return;
    struct process *old = lru_use(&tasks->processes, record->pid);
    /* Like perf, keep the old program for the stacks and branch stacks that still reach into it. */
    if (tasks->offline && old && mappings_length(&tasks->mappings, old->mappings) < OFFLINE_EXEC_KEEPS) {
        old->exited = false;
        return;
    }
    uint32_t parent = old ? old->parent : 0;
    struct process *process = fresh_process(tasks, record->pid);
    process->parent = parent;
    process->known = true;
}

/* The child of a parent that cannot be read gets no entry, and so is read for itself if it is sampled. */
static void follow_fork(struct tasks *tasks, const struct record *record)
{
    struct thread parent = *tasks_thread(tasks, record->parent.pid, record->parent.tid);
    struct thread *thread = fresh_thread(tasks, record->tid);
    memcpy(thread->comm, parent.comm, sizeof(thread->comm));
    thread->named = true;
    thread->cgroup_key = parent.cgroup_key;
    if (!parent.named)
        forget_thread(tasks, thread);
    if (record->pid == record->parent.pid)
        return;

    const struct process *origin = tasks_process(tasks, record->parent.pid, record->parent.tid);
    bool known = origin->known;
    mapping_list mappings = mappings_share(&tasks->mappings, record->parent.made_up ? 0 : origin->mappings);
    struct process *process = fresh_process(tasks, record->pid);
    process->mappings = mappings;
    process->parent = record->parent.pid;
    process->known = true;
    if (!known)
        forget_process(tasks, process);
}

static void follow_exit(struct tasks *tasks, const struct record *record)
{
    uint32_t *slot = &tasks->exited[tasks->exits++ % COUNT_OF(tasks->exited)];
    struct thread *thread = lru_find(&tasks->threads, *slot);
    struct process *process = lru_find(&tasks->processes, *slot);
    void (*retire)(struct lru *, void *) = tasks->offline ? lru_demote : lru_remove;
    if (thread && thread->exited)
        retire(&tasks->threads, thread);
    if (process && process->exited) {
        if (!tasks->offline)
            mappings_release(&tasks->mappings, process->mappings);
        retire(&tasks->processes, process);
    }

    *slot = record->tid;
    if ((thread = lru_find(&tasks->threads, record->tid)))
        thread->exited = true;
    if ((process = lru_find(&tasks->processes, record->tid)))
        process->exited = true;
}

/* A list that has grown too long is mostly dead mappings: /proc has the ones that are left. */
static void follow_mapping(struct tasks *tasks, const struct record *record)
{
    if (tasks->offline)
        tasks_process(tasks, record->pid, record->tid)->known = true;
    struct process *process = lru_use(&tasks->processes, record->pid);
    if (!process || !process->known || add_mapping(tasks, process, &record->mapping))
        return;
    tasks->overflowed |= tasks->offline;
    forget_process(tasks, process);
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

void tasks_forget(struct tasks *tasks)
{
    while (tasks->threads.count)
        forget_thread(tasks, lru_oldest(&tasks->threads));
    while (tasks->processes.count)
        forget_process(tasks, lru_oldest(&tasks->processes));
}
