#include "agent/box/proc_reading.h"

#include "agent/files/process_job.h"

#define HOLE_REACH (UINT64_C(1) << 42) /* to either side, which a node's size can still hold */

enum {
    /* What a whole reading gets without the allowance. Those come with samples, so a lower rate spares them.
     */
    FREE_LINES = 512,
    GREEDY_FREE_LINES = 64,
    OPENING_LINES = 32, /* what it costs to open the file */
    COMPARED_MAX = 256,
};

void proc_reading_thread(struct proc_reader *reader, struct thread *thread, uint32_t pid)
{
    struct tasks *tasks = reader->tasks;
    uint32_t tid = (uint32_t)thread->entry.key;
    char comm[COMM_BYTES] = "";
    reader->novel_round = tasks->round;
    /* /proc first: whatever changed before that read has its record in a ring by the time of the look ahead.
     */
    bool exists = procfs_comm(pid, tid, comm);
    unsigned fates = proc_reader_fates(reader, pid, tid);
    bool agrees = thread->comm[0] && strcmp(comm, thread->comm) == 0;
    thread->stale = fates & TASK_UNSEEN;
    thread->followed = false;
    thread->read_ns = tasks_now_ns(tasks);
    thread->named = exists && !(fates & (TASK_REPLACED | TASK_RENAMED)) && (agrees || !thread->stale);
    memcpy(thread->comm, comm, sizeof(comm));
}

struct reading {
    struct proc_reader *reader;
    struct process *process;
    mapping_list older; /* where the nodes of this reading end */
};

static bool load_mapping(void *context, const struct mapping_record *mapping)
{
    const struct reading *reading = context;
    return tasks_add_mapping(reading->reader->tasks, reading->process, mapping);
}

static void doubt_range(void *context, uint64_t start, uint64_t size)
{
    const struct reading *reading = context;
    struct mappings *pool = &reading->reader->tasks->mappings;
    FOR_EACH_MAPPING (node, pool, reading->process->mappings) {
        if (node == &pool->nodes[reading->older])
            return;
        node->unproven |= mapping_overlaps(node, start, start + size);
    }
}

/* Each is put right when its record's turn comes. */
static void doubt_remapped(struct reading *reading)
{
    const struct look_ahead *ahead = &reading->reader->look_ahead;
    ahead->remaps(ahead->context, (uint32_t)reading->process->entry.key, doubt_range, reading);
}

/* Two readings would agree by chance where a process keeps putting different code at one address. */
static void doubt_changed(struct tasks *tasks, struct process *process, mapping_list earlier)
{
    FOR_EACH_MAPPING (node, &tasks->mappings, process->mappings) {
        const struct mapping *old = mappings_overlap(&tasks->mappings, earlier, node);
        bool agrees = old && (old->moved ? !node->module : mapping_agrees(old, node));
        if (old && !old->hole && !agrees)
            process_note_reuse(process, node);
        node->unproven |= !agrees || (node->module && !mapping_contains(old, node)) ||
                          mapping_overlaps(node, process->reused_start, process->reused_end);
    }
}

static void load(struct reading *reading, uint32_t tid, bool greedy)
{
    struct proc_reader *reader = reading->reader;
    struct process *process = reading->process;
    uint32_t pid = (uint32_t)process->entry.key;
    size_t free_lines = greedy ? GREEDY_FREE_LINES : FREE_LINES;
    size_t most = allowance_permits(&reader->lines, greedy) ? MAPS_LINES_MAX : free_lines;
    int64_t began_ns = files_cpu_ns(reader->files);
    struct maps_visit visit = {.visit = load_mapping, .context = reading, .lines_max = most};
    files_visit_maps(reader->files, pid, tid, &visit);
    if (!visit.lines && tid != pid) /* the thread has ended, and its process may not have */
        files_visit_maps(reader->files, pid, pid, &visit);
    if (visit.lines > free_lines + 1)
        files_charge(reader->files, &reader->lines, visit.lines - free_lines, began_ns);
    if (!visit.whole)
        mappings_mark_partial(&reader->tasks->mappings, process->mappings);
}

static bool is_current(const struct tasks *tasks, const struct process *process, uint32_t tid)
{
    if (process->known)
        return !process->stale || tasks->time_ns <= process->read_ns;
    return process->tried_tid == tid && process->tried_round == tasks->round;
}

void proc_reading_process(struct proc_reader *reader, struct process *process, uint32_t tid)
{
    struct tasks *tasks = reader->tasks;
    if (is_current(tasks, process, tid))
        return;
    struct mappings *pool = &tasks->mappings;
    struct reading reading = {reader, process, 0};
    mapping_list earlier = process->mappings;
    bool greedy = mappings_are_partial(pool, earlier);
    /* It is held until the two can be compared, and must leave room for the new one. */
    if (greedy || mappings_weight(pool, earlier) > COMPARED_MAX)
        mappings_thin(pool, earlier);
    process->mappings = 0;
    reader->novel_round = tasks->round;
    load(&reading, tid, greedy);

    unsigned fates = process->mappings ? proc_reader_fates(reader, (uint32_t)process->entry.key, tid) : 0;
    if (fates & TASK_REPLACED) {
        mappings_release(pool, process->mappings);
        process->mappings = 0;
    }
    if (process->mappings)
        doubt_remapped(&reading);
    if (fates & TASK_UNSEEN)
        doubt_changed(tasks, process, earlier);
    mappings_release(pool, earlier);
    if (process->known && process->mappings) /* its exec may have been lost */
        process_set_name(process, "");
    process->known = process->mappings != 0;
    process->stale = fates & TASK_UNSEEN;
    process->followed = false;
    process->read_ns = tasks_now_ns(tasks);
    process->tried_tid = tid;
    process->tried_round = tasks->round;
}

struct fetching {
    struct reading reading;
    uint64_t address;
    uint64_t hole_start;
    uint64_t hole_end;
    bool found;
    bool added;
};

static bool fetch_mapping(void *context, const struct mapping_record *mapping)
{
    struct fetching *fetching = context;
    if (mapping->start + mapping->size <= fetching->address) {
        fetching->hole_start = GREATER(fetching->hole_start, mapping->start + mapping->size);
        return true;
    }
    fetching->found = true;
    if (mapping->start <= fetching->address)
        fetching->added = load_mapping(&fetching->reading, mapping);
    else
        fetching->hole_end = LESSER(fetching->hole_end, mapping->start);
    return false;
}

bool proc_reading_fetch(struct proc_reader *reader, struct process *process, uint32_t tid, uint64_t address)
{
    struct tasks *tasks = reader->tasks;
    if (process->stale || !allowance_permits(&reader->lines, true) || address > UINT64_MAX - HOLE_REACH)
        return false;
    uint32_t pid = (uint32_t)process->entry.key;
    uint64_t page = address >> 12 << 12;
    struct fetching fetching = {.reading = {reader, process, 0},
                                .address = address,
                                .hole_start = page - LESSER(page, HOLE_REACH),
                                .hole_end = page + HOLE_REACH};
    struct maps_visit visit = {.visit = fetch_mapping, .context = &fetching, .lines_max = MAPS_LINES_MAX};
    int64_t began_ns = files_cpu_ns(reader->files);
    files_visit_maps(reader->files, pid, tid, &visit);
    files_charge(reader->files, &reader->lines, OPENING_LINES + visit.lines, began_ns);
    if (!fetching.added) {
        bool is_hole = visit.lines && (fetching.found || visit.whole);
        struct mapping_record hole = {.start = fetching.hole_start,
                                      .size = fetching.hole_end - fetching.hole_start};
        struct mapping node = mapping_of(&hole, NULL);
        node.hole = true;
        return is_hole && tasks_add_node(tasks, process, node);
    }
    struct mapping *fetched = &tasks->mappings.nodes[process->mappings];
    fetching.reading.older = fetched->next;
    doubt_remapped(&fetching.reading);
    unsigned fates = proc_reader_fates(reader, pid, tid);
    fetched->unproven |= (fates & (TASK_REPLACED | TASK_UNSEEN)) != 0;
    process->stale = fates & TASK_UNSEEN;
    return true;
}

static bool preload_process(void *context, uint32_t pid)
{
    struct tasks *tasks = context;
    struct process *process = tasks_process(tasks, pid, pid);
    if (process->known)
        tasks_thread(tasks, pid, pid);
    else
        tasks_forget_process(tasks, process); /* a kernel thread */
    return tasks->processes.count < LESSER(tasks->processes.capacity / 2, 256) &&
           tasks->mappings.count < tasks->mappings.capacity / 2;
}

void proc_reading_preload(struct proc_reader *reader)
{
    struct tasks *tasks = reader->tasks;
    while (tasks->threads.count)
        tasks_forget_thread(tasks, lru_oldest(&tasks->threads));
    while (tasks->processes.count)
        tasks_forget_process(tasks, lru_oldest(&tasks->processes));
    procfs_processes(preload_process, tasks);
}
