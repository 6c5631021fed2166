#include "agent/pipeline/attribute/attributor.h"

#define YOUNG_NS (2 * NS_PER_S)

static const struct code unknown = {.name = "[unknown]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code truncated = {.name = "[truncated]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code pending = {.name = "[file not answering]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code jit = {.name = "[jit]", .kind = WIRE_MODULE(PLACEHOLDER)};

void attributor_init(struct attributor *attributor, struct arena *arena, struct attributor_capacity capacity,
                     struct box *box, struct files *files)
{
    *attributor = (struct attributor){.box = box};
    modules_init(&attributor->modules, arena, capacity.modules);
    tasks_init(&attributor->tasks, arena, capacity.tasks, &attributor->modules, box);
    jit_names_init(&attributor->jit, arena, capacity.jit_scale, files);
    kernel_code_init(&attributor->kernel, arena, capacity.kernel_pieces);
}

void attributor_set_machine(struct attributor *attributor, const struct machine *machine)
{
    attributor->kernel.thumb_bit = machine && machine->has_link_register;
}

void attributor_follow(struct attributor *attributor, const struct record *record)
{
    switch (record->kind) {
    case RECORD_FORK:
    case RECORD_COMM:
    case RECORD_EXEC:
    case RECORD_EXIT:
    case RECORD_MAPPING:
        tasks_follow(&attributor->tasks, record);
        break;
    case RECORD_KSYMBOL:
        kernel_code_follow(&attributor->kernel, record);
        break;
    default:
        break;
    }
}

static const struct mapping *find_again(struct attributor *attributor, uint64_t address)
{
    attributor->search = (struct mapping_search){.list = attributor->process->mappings};
    return mappings_find(&attributor->tasks.mappings, &attributor->search, address);
}

static bool is_code(const struct mapping *mapping)
{
    return mapping && !mapping->hole && !mapping->unproven;
}

/* NULL unless there is known to have been code there. */
static inline const struct mapping *find_mapping(struct attributor *attributor, uint64_t address)
{
    struct mappings *pool = &attributor->tasks.mappings;
    const struct mapping *mapping = mappings_find(pool, &attributor->search, address);
    if (!mapping && attributor->process && mappings_are_partial(pool, attributor->process->mappings)) {
        attributor->box->fetch_mapping(attributor->box, attributor->record, address);
        attributor->is_settled = false;
        mapping = find_again(attributor, address);
    }
    if (is_code(mapping) && !mapping->module && !mapping->examined) {
        attributor->box->examine_copy(attributor->box, attributor->record, address);
        mapping = find_again(attributor, address);
    }
    return is_code(mapping) ? mapping : NULL;
}

static struct frame place_in_jit(struct attributor *attributor, uint64_t address)
{
    const struct record *record = attributor->record;
    struct jit_process *map =
        attributor->jit.capacity ? attributor->box->find_jit_map(attributor->box, record) : NULL;
    const struct code *function = NULL;
    attributor->is_settled = false;
    if (map)
        function = jit_names_find(&attributor->jit, map, address, (int64_t)record->time_ns,
                                  attributor->modules.sample);
    return (struct frame){function ? function : &jit, 0};
}

static inline struct frame place_in(struct attributor *attributor, const struct mapping *mapping,
                                    uint64_t address)
{
    struct module *module = mapping->module;
    if (!module)
        return place_in_jit(attributor, address);
    module->sample = attributor->modules.sample;
    if (module->state != MODULE_READ || module->remapped || module->user.tid != attributor->record->tid) {
        attributor->box->identify(attributor->box, attributor->record, module);
        attributor->met_pending |= module->state == MODULE_PENDING;
        attributor->is_settled &= module->state == MODULE_READ;
    }
    return (struct frame){&module->code, mapping_file_offset(mapping, address)};
}

/* Code without frame pointers leads the kernel's walk astray, so the chain ends at the first address that
 * is not code. */
static void follow_chain(struct attributor *attributor, struct call_chain chain, struct frames *frames)
{
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t address = call_chain_at(chain, i) & ~attributor->kernel.thumb_bit;
        if (!address && i) /* the end of a thread's chain */
            return;
        const struct mapping *mapping = find_mapping(attributor, address);
        frames->at[frames->count++] =
            mapping ? place_in(attributor, mapping, address) : (struct frame){&unknown, 0};
        if (!mapping)
            return;
    }
}

static struct frame find_code(void *attributor, uint64_t address, const struct module **module)
{
    const struct mapping *mapping = find_mapping(attributor, address);
    *module = mapping ? mapping->module : NULL;
    return mapping ? place_in(attributor, mapping, address) : (struct frame){0};
}

static const uint8_t *read_stack(void *context, uint64_t address)
{
    const struct attributor *attributor = context;
    return attributor->box->read_stack(attributor->box, attributor->record, address);
}

/* A mark that the stack is cut short stays at the root. */
static void mark_pending(struct frames *frames)
{
    frames->count = LESSER(frames->count + 1, RECORD_FRAMES_MAX);
    struct frame *root = &frames->at[frames->count - 1];
    *root = (struct frame){&pending, 0};
    if (frames->count > 1 && strcmp(root[-1].code->name, truncated.name) == 0) {
        *root = root[-1];
        root[-1].code = &pending;
    }
}

static void walk_user_stack(struct attributor *attributor, struct frames *frames)
{
    const struct record *record = attributor->record;
    const struct code_finder finder = {find_code, read_stack, attributor};
    frames->count = 0;
    if (attributor->process && record->sample.state.registers &&
        unwinder_walk(&attributor->unwinder, record, finder, frames))
        attributor->met_pending |= attributor->unwinder.met_pending;
    else
        follow_chain(attributor, record->sample.user, frames);
    if (record->sample.cookie && frames->count < RECORD_FRAMES_MAX) /* its deferred chain never came */
        frames->at[frames->count++] = (struct frame){&truncated, 0};
    if (attributor->met_pending)
        mark_pending(frames);
}

/* A 32-bit kernel has no half of the addresses to itself, so the table is asked about any. */
struct frame attributor_place(struct attributor *attributor, uint64_t address)
{
    const struct call_chain chain = {(const uint8_t *)&address, 1};
    int64_t time_ns = (int64_t)attributor->record->time_ns;
    struct frames frames;
    if (address >> 63) {
        attributor->box->place_kernel(attributor->box, chain, time_ns, &frames);
        return frames.at[0];
    }
    const struct mapping *mapping = find_mapping(attributor, address);
    if (mapping)
        return place_in(attributor, mapping, address);
    return kernel_code_resolve(&attributor->kernel, chain, time_ns, &frames) ? frames.at[0]
                                                                             : (struct frame){&unknown, 0};
}

/* A kernel thread is a process of its own name. */
static void name_process(struct attributor *attributor, const struct record *record,
                         struct attributed_sample *sample)
{
    sample->pid = record->tid && !record_is_exiting(record) ? record->pid : 0;
    struct process *process = attributor->process;
    if (!process && sample->pid)
        process = lru_find(&attributor->tasks.processes, sample->pid);
    if (process && process->known && !process->name_is_whole)
        attributor->box->name_process(attributor->box, record, process);
    sample->process = process && sample->pid && *process->name ? process->name : NULL;
    sample->is_young = process && process->born_ns && (int64_t)record->time_ns - process->born_ns < YOUNG_NS;
}

void attributor_explain(struct attributor *attributor, const struct record *record,
                        struct attributed_sample *sample)
{
    const struct sample_record *taken = &record->sample;
    struct box *box = attributor->box;
    sample->cpu = record->cpu;
    sample->period = taken->period;
    sample->wait = taken->wait;
    sample->reads = taken->reads;
    attributor->record = record;
    attributor->met_pending = false;
    attributor->is_settled = true;
    attributor->tasks.time_ns = (int64_t)record->time_ns;
    modules_next_sample(&attributor->modules);
    box->place_kernel(box, taken->kernel, (int64_t)record->time_ns, &sample->kernel);

    bool has_user_code =
        record->tid && (taken->user.count || taken->state.registers || taken->branches.count);
    struct process *process =
        has_user_code ? tasks_process(&attributor->tasks, record->pid, record->tid) : NULL;
    attributor->process = process;
    attributor->search = (struct mapping_search){.list = process ? process->mappings : 0};
    walk_user_stack(attributor, &sample->user);
    bool is_named = box->name_task(box, record, sample);
    name_process(attributor, record, sample);
    bool is_unattributed = !is_named || (process && taken->user.count && !process->known);
    attributor->unattributed += is_unattributed;
    attributor->is_settled &= !is_unattributed;
}
