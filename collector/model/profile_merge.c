#include "collector/model/profile_merge.h"

#include <stdlib.h>

#include "common/hash.h"

struct row_sums {
    uint64_t samples;
    uint64_t weight;
};

/* The merge's numbers for those of one profile. */
struct translation {
    struct profile_merge *merge;
    uint32_t kind;
    uint32_t *modules;
    uint32_t *tasks;
    uint32_t *stacks;                  /* at first, whether each is wanted */
    uint32_t path[WIRE_STACK_MAX + 1]; /* by depth: the stacks that lead to the one in hand */
    size_t known_depth;
};

void messages_init(struct messages *messages, const ProtobufCMessageDescriptor *type)
{
    *messages = (struct messages){.type = type, .encoded.value_size = sizeof(void *)};
}

void messages_free(struct messages *messages)
{
    for (uint32_t i = 0; i < dictionary_count(&messages->encoded); i++)
        protobuf_c_message_free_unpacked(messages_get(messages, i), NULL);
    dictionary_free(&messages->encoded);
    buffer_free(&messages->scratch);
}

uint32_t messages_add_encoded(struct messages *messages, WireBytes encoded)
{
    bool added;
    uint32_t number = dictionary_add(&messages->encoded, encoded.data, encoded.len, &added);
    void **decoded = dictionary_value(&messages->encoded, number);
    if (added)
        *decoded = protobuf_c_message_unpack(messages->type, NULL, encoded.len, encoded.data);
    return *decoded ? number : INTERN_FULL;
}

uint32_t messages_add(struct messages *messages, const ProtobufCMessage *message)
{
    messages->scratch.size = 0;
    uint8_t *bytes = buffer_extend(&messages->scratch, protobuf_c_message_get_packed_size(message) + 1);
    return messages_add_encoded(messages, wire_bytes(bytes, protobuf_c_message_pack(message, bytes)));
}

void *messages_get(const struct messages *messages, uint32_t number)
{
    return *(void **)dictionary_value(&messages->encoded, number);
}

void profile_merge_init(struct profile_merge *merge)
{
    *merge = (struct profile_merge){.rows.value_size = sizeof(struct row_sums),
                                    .reads.value_size = WIRE_READS_MAX * sizeof(uint64_t),
                                    .branches.value_size = sizeof(struct branch_counts)};
    messages_init(&merge->modules, &perfmote__v1__module__descriptor);
    messages_init(&merge->tasks, &perfmote__v1__task__descriptor);
    messages_init(&merge->kinds, &perfmote__v1__profile__descriptor);
}

void profile_merge_free(struct profile_merge *merge)
{
    messages_free(&merge->modules);
    messages_free(&merge->tasks);
    messages_free(&merge->kinds);
    dictionary_free(&merge->steps);
    dictionary_free(&merge->frames);
    dictionary_free(&merge->rows);
    dictionary_free(&merge->reads);
    dictionary_free(&merge->branches);
    dictionary_free(&merge->namesakes);
    buffer_free(&merge->scratch);
}

size_t profile_merge_bytes(const struct profile_merge *merge)
{
    return 2 * (dictionary_bytes(&merge->modules.encoded) + dictionary_bytes(&merge->tasks.encoded) +
                dictionary_bytes(&merge->kinds.encoded)) +
           dictionary_bytes(&merge->frames) + dictionary_bytes(&merge->rows) +
           dictionary_bytes(&merge->reads) + dictionary_bytes(&merge->branches) +
           dictionary_bytes(&merge->namesakes);
}

uint32_t profile_merge_step(struct profile_merge *merge, int64_t time_ns)
{
    return dictionary_add(&merge->steps, &time_ns, sizeof(time_ns), NULL);
}

uint32_t profile_merge_call(struct profile_merge *merge, uint32_t caller, uint32_t module, uint64_t offset)
{
    const struct merged_frame frame = {offset, caller, module};
    return dictionary_add_fixed(&merge->frames, &frame, sizeof(frame), NULL) + 1;
}

void profile_merge_row(struct profile_merge *merge, const struct merged_row *row,
                       const struct sample_counts *counts)
{
    uint32_t number = dictionary_add_fixed(&merge->rows, row, sizeof(*row), NULL);
    struct row_sums *sums = dictionary_value(&merge->rows, number);
    sums->samples += counts->samples;
    sums->weight += counts->weight;
    if (!((const WireProfile *)messages_get(&merge->kinds, row->kind))->n_read_events)
        return;
    uint64_t *reads = dictionary_entry(&merge->reads, &number, sizeof(number), NULL);
    for (size_t i = 0; i < WIRE_READS_MAX; i++)
        reads[i] += counts->reads[i];
}

struct sample_counts profile_merge_counts(const struct profile_merge *merge, uint32_t row)
{
    const struct row_sums *sums = dictionary_value(&merge->rows, row);
    struct sample_counts counts = {.samples = sums->samples, .weight = sums->weight};
    const uint64_t *reads = dictionary_find(&merge->reads, &row, sizeof(row));
    if (reads)
        memcpy(counts.reads, reads, sizeof(counts.reads));
    return counts;
}

static uint32_t add_task(struct profile_merge *merge, WireTask task)
{
    task.pid = merge->drops_pids ? 0 : task.pid;
    if (merge->namesakes_max && task.pid) {
        WireBytes name = wire_task_process(&task);
        uint32_t *pids = dictionary_entry(&merge->namesakes, &(uint64_t){hash_bytes(0, name.data, name.len)},
                                          sizeof(uint64_t), NULL);
        uint32_t at = 0;
        while (at < merge->namesakes_max && pids[at] && pids[at] != task.pid)
            at++;
        if (at < merge->namesakes_max)
            pids[at] = task.pid;
        else
            task.pid = 0;
    }
    return messages_add(&merge->tasks, &task.base);
}

void profile_merge_bound_pids(struct profile_merge *merge, uint32_t namesakes_max)
{
    merge->namesakes_max = namesakes_max;
    merge->namesakes.value_size = namesakes_max * sizeof(uint32_t);
}

/* Fields that this collector does not know are left out: it could not add them up, nor bound their size. */
static void translate_tables(struct profile_merge *merge, const WireProfile *profile, struct translation *to)
{
    WireProfile kind = WIRE_INIT(PROFILE);
    WireMetric metric;
    kind.event = profile->event;
    kind.period = profile->period;
    kind.n_read_events = profile->n_read_events;
    kind.read_events = profile->read_events;
    kind.n_branch_events = profile->n_branch_events;
    kind.branch_events = profile->branch_events;
    if (profile->metric) {
        metric = *profile->metric;
        metric.base.n_unknown_fields = 0;
        kind.metric = &metric;
    }
    to->kind = messages_add(&merge->kinds, &kind.base);
    for (size_t i = 0; i < profile->n_modules; i++) {
        WireModule module = *profile->modules[i];
        module.base.n_unknown_fields = 0;
        module.n_code_offsets = LESSER(module.n_code_offsets, WIRE_CODE_OFFSETS_MAX);
        to->modules[i] = messages_add(&merge->modules, &module.base);
    }
    for (size_t i = 0; i < profile->n_tasks; i++) {
        WireTask task = *profile->tasks[i];
        task.base.n_unknown_fields = 0;
        to->tasks[i] = add_task(merge, task);
    }
}

/* A frame is looked up once, however many stacks share it. */
static void translate_stack(void *context, const struct column_stack *stack)
{
    struct translation *to = context;
    to->known_depth = LESSER(to->known_depth, stack->shared);
    if (!to->stacks[stack->number])
        return;
    for (size_t depth = to->known_depth; depth < stack->depth; depth++) {
        const struct column_frame *frame = &stack->frames[depth];
        to->path[depth + 1] =
            profile_merge_call(to->merge, to->path[depth], to->modules[frame->module], frame->offset);
    }
    to->known_depth = stack->depth;
    to->stacks[stack->number] = to->path[stack->depth];
}

static void add_rows(struct profile_merge *merge, const WireProfile *profile, const struct translation *to,
                     bool user_stacks, uint32_t step)
{
    for (struct column_row row = {0}; columns_next_row(profile, &row);) {
        const struct merged_row key = {.kind = to->kind,
                                       .task = to->tasks[row.task],
                                       .user_stack = user_stacks ? to->stacks[row.user_stack] : 0,
                                       .kernel_stack = to->stacks[row.kernel_stack],
                                       .cpu = row.cpu,
                                       .step = step};
        profile_merge_row(merge, &key, &row.counts);
    }
}

static struct branch_counts *branch_with_room(struct profile_merge *merge, struct merged_branch key,
                                              uint32_t count)
{
    for (;; key.spill++) {
        struct branch_counts *sums = dictionary_entry(&merge->branches, &key, sizeof(key), NULL);
        if (count <= UINT32_MAX - sums->count)
            return sums;
        if (!key.spill) /* a number that no item has, so that finding room takes no search */
            key.spill = dictionary_count(&merge->branches);
    }
}

static void add_branches(struct profile_merge *merge, const WireProfile *profile,
                         const struct translation *to)
{
    for (struct column_branch branch = {0}; columns_next_branch(profile, &branch);) {
        const struct merged_branch key = {.from_offset = branch.from.offset,
                                          .to_offset = branch.to.offset,
                                          .kind = to->kind,
                                          .task = to->tasks[branch.task],
                                          .from_module = to->modules[branch.from.module],
                                          .to_module = to->modules[branch.to.module],
                                          .cpu = branch.cpu,
                                          .is_run = branch.is_run};
        struct branch_counts *sums = branch_with_room(merge, key, branch.counts.count);
        sums->count += branch.counts.count;
        sums->unjudged += branch.counts.unjudged;
        sums->mispredicted += branch.counts.mispredicted;
        sums->untimed += branch.counts.untimed;
        sums->cycles += branch.counts.cycles;
        for (size_t event = 0; event < profile->n_branch_events; event++) {
            sums->counters[event] += branch.counts.counters[event];
            sums->saturated[event] += branch.counts.saturated[event];
        }
    }
}

void profile_merge_add(struct profile_merge *merge, const WireProfile *profile, enum merge_content content,
                       int64_t time_ns)
{
    merge->scratch.size = 0;
    size_t numbers = profile->n_modules + profile->n_tasks + profile->n_stack_shared + 1;
    struct translation to = {merge, .modules = buffer_extend(&merge->scratch, numbers * sizeof(uint32_t))};
    to.tasks = to.modules + profile->n_modules;
    to.stacks = to.tasks + profile->n_tasks;
    if (content != MERGE_KERNEL_STACKS)
        memset(to.stacks, 1, (profile->n_stack_shared + 1) * sizeof(*to.stacks));
    for (size_t i = 0; content == MERGE_KERNEL_STACKS && i < profile->n_row_samples; i++)
        to.stacks[profile->row_kernel_stack[i]] = 1;
    translate_tables(merge, profile, &to);
    columns_visit_stacks(profile, translate_stack, &to);
    to.stacks[0] = 0;
    add_rows(merge, profile, &to, content != MERGE_KERNEL_STACKS, profile_merge_step(merge, time_ns));
    if (content == MERGE_ALL)
        add_branches(merge, profile, &to);
}
