#include "agent/attribute/attributor.h"

#include "agent/attribute/moved_code.h"
#include "agent/attribute/proc_reading.h"
#include "agent/linux/bpf_programs.h"
#include "agent/linux/procfs.h"

/* A deleted file that is held keeps its disk space, so an outage must not keep it for ever. */
#define HOLD_MAX_NS (600 * NS_PER_S)
#define OFFLINE_ROUND_NS (2 * NS_PER_S)
#define ALLOWANCES_OF(attributor)                                                                            \
    {                                                                                                        \
        &(attributor)->tasks.lines, &(attributor)->modules.hashed, &(attributor)->jit.bytes                  \
    }

static const struct code unknown = {.name = "[unknown]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code truncated = {.name = "[truncated]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code jit = {.name = "[jit]", .kind = WIRE_MODULE(PLACEHOLDER)};

void attributor_init(struct attributor *attributor, struct arena *arena, struct attributor_capacity capacity,
                     struct look_ahead look_ahead, struct event_sink sink)
{
    modules_init(&attributor->modules, arena, capacity.modules);
    tasks_init(&attributor->tasks, arena, capacity.processes, capacity.offline, &attributor->modules,
               look_ahead);
    jit_names_init(&attributor->jit, arena, capacity.jit_scale);
    kernel_code_init(&attributor->kernel, arena, capacity.kernel_pieces);
    cgroups_init(&attributor->cgroups, arena, capacity.cgroups, sink);
    attributor->unwinder = (struct unwinder){0};
    attributor->unattributed = 0;
    attributor->host_pids = true;
    attributor->rate_divisor = 1;
}

void attributor_probe(struct limitations *limitations)
{
    limitations_add(limitations, LACKS_KERNEL_ADDRESSES, !kernel_image_range().start);
    limitations_add(limitations, LACKS_BPF_LISTING, !bpf_programs_listable());
    limitations_add(limitations, LACKS_CGROUP_MOUNT, !cgroups_mounted_whole());
    limitations_add(limitations, LACKS_PROCESS_ACCESS, !procfs_sees_other_users());
    limitations_add(limitations, LACKS_HOST_PIDS, !procfs_sees_host_pids());
}

bool attributor_overflowed(const struct attributor *attributor)
{
    return attributor->tasks.overflowed || attributor->kernel.overflowed ||
           (attributor->cgroups.offline && attributor->cgroups.table.overflowed);
}

void attributor_start(struct attributor *attributor, struct limitations limitations, int64_t now_ns)
{
    attributor->host_pids = !limitations_has(limitations, LACKS_HOST_PIDS);
    kernel_code_start(&attributor->kernel, !limitations_has(limitations, LACKS_KSYMBOL_RECORDS));
    cgroups_start(&attributor->cgroups, !limitations_has(limitations, LACKS_CGROUP_SAMPLES), now_ns);
    tasks_preload(&attributor->tasks);
}

void attributor_start_offline(struct attributor *attributor, struct module_watcher watcher)
{
    attributor->modules.offline = watcher;
    attributor->cgroups.offline = true;
    kernel_code_start_offline(&attributor->kernel);
}

void attributor_next_round(struct attributor *attributor, int64_t now_ns)
{
    modules_next_round(&attributor->modules);
    struct allowance *allowances[] = ALLOWANCES_OF(attributor);
    for (size_t i = 0; i < COUNT_OF(allowances); i++)
        allowance_refill(allowances[i], now_ns, attributor->rate_divisor);
    cgroups_next_round(&attributor->cgroups, now_ns);
}

bool attributor_settled(const struct attributor *attributor)
{
    return attributor->modules.novel_round != attributor->modules.round;
}

uint64_t attributor_take_allowed_ns(struct attributor *attributor)
{
    struct allowance *allowances[] = ALLOWANCES_OF(attributor);
    uint64_t spent_ns = 0;
    for (size_t i = 0; i < COUNT_OF(allowances); i++) {
        spent_ns += allowances[i]->spent_ns;
        allowances[i]->spent_ns = 0;
    }
    return spent_ns;
}

void attributor_tend(struct attributor *attributor, int64_t now_ns)
{
    kernel_code_tend(&attributor->kernel, now_ns);
    cgroups_tend(&attributor->cgroups, now_ns);
    jit_names_tend(&attributor->jit);
    modules_let_go(&attributor->modules, now_ns - HOLD_MAX_NS);
}

static struct thread *thread_with_cgroup(struct attributor *attributor, uint32_t pid, uint32_t tid,
                                         uint64_t time_ns)
{
    struct thread *thread = tasks_thread(&attributor->tasks, pid, tid);
    cgroups_poll(&attributor->cgroups, &attributor->tasks, thread, pid, (int64_t)time_ns);
    return thread;
}

void attributor_follow(struct attributor *attributor, const struct record *record)
{
    attributor->tasks.time_ns = (int64_t)record->time_ns;
    switch (record->kind) {
    case RECORD_FORK:
        if (attributor->cgroups.polled && record->parent.tid) /* for the child to inherit */
            thread_with_cgroup(attributor, record->parent.pid, record->parent.tid, record->time_ns);
        tasks_follow(&attributor->tasks, record);
        break;
    case RECORD_COMM:
    case RECORD_EXEC:
    case RECORD_EXIT:
    case RECORD_MAPPING:
        tasks_follow(&attributor->tasks, record);
        break;
    case RECORD_KSYMBOL:
        kernel_code_follow(&attributor->kernel, record);
        break;
    case RECORD_CGROUP:
        cgroups_follow(&attributor->cgroups, record);
        break;
    case RECORD_GAP:
    case RECORD_LOST:
    case RECORD_MALFORMED:
        tasks_note_gap(&attributor->tasks);
        attributor->cgroups.must_sweep = true;
        break;
    default:
        break;
    }
}

/* A partial list may lack what the process has there. */
static const struct mapping *find_missing(struct attributor *attributor, const struct record *record,
                                          uint64_t address)
{
    struct tasks *tasks = &attributor->tasks;
    struct process *process = attributor->process;
    if (!process || tasks->offline || !mappings_are_partial(&tasks->mappings, process->mappings))
        return NULL;
    tasks->overflowed |= !proc_reading_fetch(tasks, process, record->tid, address);
    attributor->search = (struct mapping_search){.list = process->mappings};
    return mappings_find(&tasks->mappings, &attributor->search, address);
}

static const struct mapping *look_for_copy(struct attributor *attributor, const struct record *record,
                                           uint64_t address)
{
    struct tasks *tasks = &attributor->tasks;
    struct process *process = attributor->process;
    moved_code_recognise(tasks, process, record->tid, &attributor->search, address);
    attributor->search = (struct mapping_search){.list = process->mappings};
    return mappings_find(&tasks->mappings, &attributor->search, address);
}

static bool is_code(const struct mapping *mapping)
{
    return mapping && !mapping->hole && !mapping->unproven;
}

/* NULL unless there is known to have been code there. */
static inline const struct mapping *find_mapping(struct attributor *attributor, const struct record *record,
                                                 uint64_t address)
{
    const struct mapping *mapping = mappings_find(&attributor->tasks.mappings, &attributor->search, address);
    if (!mapping)
        mapping = find_missing(attributor, record, address);
    if (is_code(mapping) && !mapping->module && !mapping->examined)
        mapping = look_for_copy(attributor, record, address);
    return is_code(mapping) ? mapping : NULL;
}

/* A process's map is looked for once a round. If its id is about to be another's, so may the map be. */
static struct jit_source *jit_source_of(struct attributor *attributor, const struct record *record)
{
    struct tasks *tasks = &attributor->tasks;
    struct process *process = attributor->process;
    uint32_t round = attributor->modules.round;
    if (tasks->offline)
        round += (uint32_t)(record->time_ns / OFFLINE_ROUND_NS);
    if (process->mapless_round == round || !attributor->jit.capacity)
        return NULL;
    struct jit_owner owner = {record->pid, process->born_ns, {.tid = record->tid}};
    struct jit_source *source = jit_names_current(&attributor->jit, &owner, round);
    if (source)
        return source;
    tasks_ancestors(tasks, record->pid, &owner.user);
    bool may_look = tasks->offline ? attributor->jit.offline_root != NULL
                                   : !(tasks_fates(tasks, record->pid, record->tid) & TASK_REPLACED);
    source = may_look ? jit_names_refresh(&attributor->jit, &owner, round) : NULL;
    if (!source)
        process->mapless_round = round;
    return source;
}

static struct frame place_in_jit(struct attributor *attributor, const struct record *record, uint64_t address)
{
    struct jit_source *source = jit_source_of(attributor, record);
    const struct code *function = NULL;
    if (source)
        function = jit_names_find(&attributor->jit, source, address, (int64_t)record->time_ns,
                                  attributor->modules.sample);
    return (struct frame){function ? function : &jit, 0};
}

static inline struct frame place_in(struct attributor *attributor, const struct record *record,
                                    const struct mapping *mapping, uint64_t address)
{
    struct module *module = mapping->module;
    if (!module)
        return place_in_jit(attributor, record, address);
    module->sample = attributor->modules.sample;
    if (module->state == MODULE_UNREAD ||
        (!attributor->tasks.offline && (module->user.tid != record->tid || module->remapped))) {
        struct file_user user = {.tid = record->tid};
        tasks_ancestors(&attributor->tasks, record->pid, &user);
        modules_sampled(&attributor->modules, module, &user, (int64_t)record->time_ns);
    }
    return (struct frame){&module->code, mapping_file_offset(mapping, address)};
}

/* Code without frame pointers leads the kernel's walk astray, so the chain ends at the first address that
 * is not code. */
static void resolve_user(struct attributor *attributor, const struct record *record, struct frames *frames)
{
    for (size_t i = 0; i < record->sample.user.count; i++) {
        uint64_t address = call_chain_at(record->sample.user, i);
        if (!address && i) /* the end of a thread's chain */
            return;
        const struct mapping *mapping = find_mapping(attributor, record, address);
        frames->at[frames->count++] =
            mapping ? place_in(attributor, record, mapping, address) : (struct frame){&unknown, 0};
        if (!mapping)
            return;
    }
}

struct sampled {
    struct attributor *attributor;
    const struct record *record;
};

static struct frame find_code(void *context, uint64_t address, const struct module **module)
{
    const struct sampled *sampled = context;
    struct attributor *attributor = sampled->attributor;
    const struct mapping *mapping = find_mapping(attributor, sampled->record, address);
    *module = mapping ? mapping->module : NULL;
    return mapping ? place_in(attributor, sampled->record, mapping, address) : (struct frame){0};
}

static void unwind_user(struct attributor *attributor, const struct record *record, struct frames *frames)
{
    /* On a box, a sample without a chain is of a task that has given up its memory. */
    if (!record->sample.state.registers || (!record->sample.user.count && !attributor->tasks.offline) ||
        !unwinder_walk(&attributor->unwinder, record,
                       (struct code_finder){find_code, &(struct sampled){attributor, record}}, frames))
        resolve_user(attributor, record, frames);
}

/* A 32-bit kernel has no half of the addresses to itself, so a capture's kernel is asked about any. */
struct frame attributor_place(struct attributor *attributor, const struct record *record, uint64_t address)
{
    bool upper_half = address >> 63;
    const struct mapping *mapping = upper_half ? NULL : find_mapping(attributor, record, address);
    if (mapping)
        return place_in(attributor, record, mapping, address);
    if (upper_half || attributor->tasks.offline) {
        struct frames frames;
        kernel_code_resolve(&attributor->kernel, (struct call_chain){(const uint8_t *)&address, 1},
                            (int64_t)record->time_ns, &frames);
        if (upper_half || frames.at[0].code->kind != WIRE_MODULE(KERNEL_PLACEHOLDER))
            return frames.at[0];
    }
    return (struct frame){&unknown, 0};
}

void attributor_explain(struct attributor *attributor, const struct record *record,
                        struct attributed_sample *sample)
{
    bool offline = attributor->tasks.offline;
    sample->cpu = record->cpu;
    sample->period = record->sample.period;
    sample->reads = record->sample.reads;
    sample->user.count = 0;
    attributor->process = NULL;
    attributor->search = (struct mapping_search){0};
    attributor->tasks.time_ns = (int64_t)record->time_ns;
    modules_next_sample(&attributor->modules);
    kernel_code_resolve(&attributor->kernel, record->sample.kernel, (int64_t)record->time_ns,
                        &sample->kernel);

    const struct thread *thread = NULL;
    if (!offline && (record->tid == UINT32_MAX || record->pid == UINT32_MAX)) {
        sample->comm = "[exiting]"; /* the kernel has already given up its id */
    } else if (!record->tid) {
        sample->comm = attributor->host_pids ? "swapper" : "[outside]";
        resolve_user(attributor, record, &sample->user);
    } else {
        struct process *process = record->sample.user.count || (offline && record->sample.state.registers) ||
                                          record->sample.branches.count
                                      ? tasks_process(&attributor->tasks, record->pid, record->tid)
                                      : NULL;
        attributor->process = process;
        attributor->search.list = process ? process->mappings : 0;
        unwind_user(attributor, record, &sample->user);
        thread = thread_with_cgroup(attributor, record->pid, record->tid, record->time_ns);
        sample->comm = thread->named || offline ? thread->comm : "[unknown]";
        attributor->unattributed +=
            !thread->named || (process && record->sample.user.count && !process->known);
    }
    if (record->sample.cookie && sample->user.count < RECORD_FRAMES_MAX) /* its deferred chain never came */
        sample->user.at[sample->user.count++] = (struct frame){&truncated, 0};
    sample->cgroup = cgroups_path(&attributor->cgroups, record, thread);
}
