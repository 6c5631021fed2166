#include "agent/replay/recorded_box.h"

#include "agent/pipeline/attribute/moved_code.h"
#include "common/text.h"

#define JIT_ROUND_NS (2 * NS_PER_S)

static struct recorded_box *recorded_of(struct box *box)
{
    return (struct recorded_box *)box;
}

struct task_capacity recorded_box_tasks(uint32_t processes)
{
    return (struct task_capacity){processes,
                                  6 * processes,
                                  24 * processes,
                                  .weight_max = LESSER(12 * processes, 32768),
                                  .weight_past_exec = 512,
                                  .keeps_exited = true};
}

static int64_t read_clock(const struct box *box)
{
    return ((const struct recorded_box *)box)->clock->now_ns;
}

static void follow(struct box *box, const struct record *record)
{
    struct recorded_box *recorded = recorded_of(box);
    if (record->kind == RECORD_MAPPING && record->tid)
        tasks_process(&recorded->attributor->tasks, record->pid, record->tid)->known = true;
    attributor_follow(recorded->attributor, record);
    if (record->kind == RECORD_COMM && record->tid &&
        record->tid == record->pid) { /* perf's word of a process from before it */
        struct process *process = tasks_process(&recorded->attributor->tasks, record->pid, record->tid);
        if (!*process->name)
            process_set_name(process, record->comm);
    }
    if (record->kind != RECORD_CGROUP)
        return;
    /* perf makes up records without a time for the cgroups that were there before. */
    recorded->tree.swept_ns = (int64_t)record->time_ns;
    cgroup_table_note(&recorded->cgroups, &recorded->tree, record->cgroup.id, record->cgroup.path,
                      (int64_t)record->time_ns, true);
}

static void read_thread(struct box *box, struct thread *thread, uint32_t pid)
{
    (void)box, (void)pid;
    text_append(thread->comm, sizeof(thread->comm), ":%d", (int)thread->entry.key); /* as perf calls it */
}

static void read_process(struct box *box, struct process *process, uint32_t tid)
{
    (void)box, (void)process, (void)tid;
}

static bool name_task(struct box *box, const struct record *record, struct attributed_sample *sample)
{
    struct recorded_box *recorded = recorded_of(box);
    const struct thread *thread =
        record->tid ? tasks_thread(&recorded->attributor->tasks, record->pid, record->tid) : NULL;
    sample->comm = thread ? thread->comm : "swapper";
    sample->cgroup = cgroup_table_path(&recorded->cgroups, record->sample.cgroup_id);
    if (!sample->cgroup)
        sample->cgroup = record->sample.cgroup_id == CGROUP_ROOT_ID ? "/" : "";
    return !thread || thread->named;
}

static void name_process(struct box *box, const struct record *record, struct process *process)
{
    (void)box, (void)record, (void)process;
}

static void fetch_mapping(struct box *box, const struct record *record, uint64_t address)
{
    (void)box, (void)record, (void)address;
}

static void examine_copy(struct box *box, const struct record *record, uint64_t address)
{
    struct attributor *attributor = recorded_of(box)->attributor;
    (void)record;
    moved_code_judge(&attributor->tasks, attributor->process, &attributor->search, address);
}

static void identify(struct box *box, const struct record *record, struct module *module)
{
    module->user.tid = record->tid;
    module->remapped = false;
    if (module->state != MODULE_READ)
        local_names_send(recorded_of(box)->names, module);
    module->state = MODULE_READ;
}

static int64_t date_jit_map(const struct stat *status)
{
    (void)status;
    return INT64_MAX;
}

static struct jit_process *find_jit_map(struct box *box, const struct record *record)
{
    struct recorded_box *recorded = recorded_of(box);
    struct attributor *attributor = recorded->attributor;
    uint32_t round = 1 + (uint32_t)(record->time_ns / JIT_ROUND_NS);
    const struct jit_owner owner = {record->pid, attributor->process->born_ns, .root = recorded->jit_root};
    struct jit_process *map = jit_names_current(&attributor->jit, &owner, round);
    if (map || !owner.root || attributor->process->mapless_round == round)
        return map;
    attributor->process->mapless_round = round;
    return jit_names_refresh(&attributor->jit, &owner, round, date_jit_map);
}

static const uint8_t *read_stack(struct box *box, const struct record *record, uint64_t address)
{
    (void)box, (void)record, (void)address;
    return NULL;
}

static void place_kernel(struct box *box, struct call_chain chain, int64_t time_ns, struct frames *frames)
{
    kernel_code_resolve(&recorded_of(box)->attributor->kernel, chain, time_ns, frames);
}

void recorded_box_init(struct recorded_box *recorded, struct arena *arena, uint32_t cgroups,
                       struct attributor *attributor, struct event_sink events)
{
    *recorded = (struct recorded_box){
        .box = {"[vdso] [vsyscall] [vectors] [sigpage] [uprobes]", read_clock, follow, read_thread,
                read_process, name_task, name_process, fetch_mapping, examine_copy, identify, find_jit_map,
                read_stack, place_kernel},
        .attributor = attributor,
    };
    cgroup_table_init(&recorded->cgroups, arena, cgroups, events);
    /* A replay has time to read a map whole. */
    attributor->jit.bytes = allowance_full(INT64_MAX, 0);
    attributor->jit.step_bytes_max = JIT_MAP_BYTES_MAX;
}

bool recorded_box_overflowed(const struct recorded_box *recorded)
{
    const struct attributor *attributor = recorded->attributor;
    return attributor->tasks.overflowed || attributor->tasks.evicted || attributor->kernel.overflowed ||
           recorded->cgroups.overflowed;
}
