/* `query profile`: names the stacks of each batch in the selection, and merges the rows that pass the
 * filters. */
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/export/profile_formats.h"
#include "collector/query/query.h"
#include "collector/query/sampled_time.h"
#include "common/text.h"

struct merge {
    struct query *query;
    struct named_profile *profile;
    struct buffer text;
    const struct stored_profile *stored; /* whose rows are being added */
};

struct wire_frame {
    uint32_t module; /* the namer's number */
    uint64_t offset;
};

struct task {
    bool matches;
    uint32_t comm;
    uint32_t cgroup;
};

static size_t written_bytes(const struct request *request, const struct function *function)
{
    const size_t fields_bytes = 128;
    if (request->format == FORMAT_JSON && request->lines)
        return 2 * strlen(function->name) + strlen(function->module) + strlen(function->file) + fields_bytes;
    return request->format == FORMAT_JSON || request->format == FORMAT_FOLDED ? strlen(function->label) : 0;
}

/* A small batch can name more than memory holds, so this is asked at every stack and row. */
static bool has_room(const struct merge *merge)
{
    return query_within(merge->query, named_profile_bytes(merge->profile));
}

/* Inlined functions get what room the frames leave, from the leaf on. */
static uint32_t name_stack(struct merge *merge, const struct wire_frame *frames, size_t depth)
{
    struct named_profile *profile = merge->profile;
    uint32_t room[WIRE_STACK_MAX + 1];
    size_t first = WIRE_STACK_MAX;
    uint8_t marks[WIRE_STACK_MAX];
    room[first] = marks[0] = 0;
    for (size_t i = depth; i-- > 0;) {
        bool interrupted = i + 1 == depth || marks[i + 1] & MARK_ENTRY;
        struct chain chain = namer_frames(&profile->namer, frames[i].module, frames[i].offset, !interrupted);
        for (size_t left = LESSER(chain.count, first - i); left > 0; left--)
            room[--first] = chain.functions[left - 1];
        marks[i] = namer_marks(&profile->namer, chain.functions[0]);
    }
    const uint32_t *functions = &room[first];
    size_t count = WIRE_STACK_MAX - first;
    bool added;
    uint32_t number = dictionary_add(&profile->stacks, functions, count * sizeof(*functions), &added);
    if (!added)
        return number;
    struct named_stack *stack = dictionary_value(&profile->stacks, number);
    stack->context = context_of(marks, depth);
    const struct request *request = merge->query->request;
    for (size_t i = 0; i < count; i++) {
        struct function function = namer_describe(&profile->namer, functions[i]);
        stack->has_program |= request->program && function_in_program(&function, request->program);
        stack->has_function |= request->function && function_name_matches(function.name, request->function);
        stack->name_bytes += sizeof(*functions) + written_bytes(request, &function);
    }
    return number;
}

/* For each stack number of the batch, that of the merged profile. The caller frees it. */
static uint32_t *name_stacks(struct merge *merge, const WireProfile *wire)
{
    struct wire_frame *latest = must_allocate(wire->n_modules, sizeof(*latest));
    for (size_t i = 0; i < wire->n_modules; i++)
        latest[i].module = namer_module(&merge->profile->namer, wire->modules[i]);
    uint32_t *stacks = must_allocate(wire->n_stack_shared + 1, sizeof(*stacks));
    struct wire_frame frames[WIRE_STACK_MAX] = {0};
    stacks[0] = name_stack(merge, frames, 0);
    for (size_t stack = 0, frame = 0; stack < wire->n_stack_shared && has_room(merge); stack++) {
        size_t depth = wire->stack_shared[stack];
        for (size_t end = frame + wire->stack_fresh[stack]; frame < end; frame++) {
            latest[wire->frame_module[frame]].offset += (uint64_t)wire->frame_offset_delta[frame];
            frames[depth++] = latest[wire->frame_module[frame]];
        }
        stacks[stack + 1] = name_stack(merge, frames, depth);
    }
    free(latest);
    return stacks;
}

static struct task *match_tasks(struct merge *merge, const WireProfile *wire)
{
    const struct request *request = merge->query->request;
    struct task *tasks = must_allocate(wire->n_tasks, sizeof(*tasks));
    for (size_t i = 0; i < wire->n_tasks; i++) {
        const char *comm = box_text(&merge->text, wire->tasks[i]->comm);
        tasks[i].matches = !request->comm || strcmp(comm, request->comm) == 0;
        tasks[i].comm = dictionary_add_text(&merge->profile->texts, comm);
        const char *cgroup = box_text(&merge->text, wire->tasks[i]->cgroup);
        tasks[i].matches &= request_matches_cgroup(request, cgroup);
        tasks[i].cgroup = dictionary_add_text(&merge->profile->texts, cgroup);
    }
    return tasks;
}

static void add_row(struct merge *merge, const struct named_row *row, struct named_counts counts)
{
    const struct request *request = merge->query->request;
    struct named_profile *profile = merge->profile;
    const struct named_stack *kernel = dictionary_value(&profile->stacks, row->kernel_stack);
    const struct named_stack *user = dictionary_value(&profile->stacks, row->user_stack);
    if ((request->cpu >= 0 && row->cpu != request->cpu) || (request->program && !kernel->has_program) ||
        (request->function && !kernel->has_function && !user->has_function) ||
        (request->context >= 0 && (int)kernel->context.context != request->context))
        return;
    if (profile->observer) {
        profile->observer->row(profile->observer->context, merge->stored->time_ns, merge->stored->device, row,
                               &counts, kernel->context.idle);
        return;
    }
    if (kernel->context.idle && !request->idle) {
        profile->samples_idle += counts.samples;
        return;
    }
    bool added;
    struct named_counts *sum = dictionary_entry(&profile->rows, row, sizeof(*row), &added);
    if (added) {
        profile->output_bytes += user->name_bytes + kernel->name_bytes +
                                 dictionary_key_size(&profile->texts, row->comm) +
                                 dictionary_key_size(&profile->texts, row->cgroup) +
                                 dictionary_key_size(&profile->texts, row->event);
    }
    named_counts_add(sum, &counts);
    named_counts_add(&profile->total, &counts);
}

static struct named_counts counts_of(struct merge *merge, const WireProfile *wire, size_t row, uint32_t rule)
{
    struct named_counts counts = {
        .samples = wire->row_samples[row],
        .weight = wire->period ? wire->period * wire->row_samples[row] : wire->row_weight[row],
    };
    for (size_t i = 0; rule && i < wire->metric->n_operands; i++) {
        counts.reads[i] = wire->row_reads[wire->metric->operands[i] * wire->n_row_samples + row];
        *(uint32_t *)dictionary_value(&merge->profile->rules, rule - 1) |= (uint32_t)(counts.reads[i] != 0)
                                                                           << i;
    }
    return counts;
}

static uint32_t rule_of(struct named_profile *profile, const WireProfile *wire)
{
    if (!wire->metric)
        return 0;
    struct metric_rule rule = metric_rule_read(wire->metric, wire->read_events, &profile->texts);
    return dictionary_add(&profile->rules, &rule, sizeof(rule), NULL) + 1;
}

static void add_rows(struct merge *merge, const WireProfile *wire, uint32_t event)
{
    uint32_t *stacks = name_stacks(merge, wire);
    struct task *tasks = match_tasks(merge, wire);
    uint32_t rule = rule_of(merge->profile, wire);
    int64_t user_stack = 0;
    for (size_t i = 0; i < wire->n_row_samples && has_room(merge); i++) {
        user_stack += wire->row_user_stack_delta[i];
        const struct task *task = &tasks[wire->row_task[i]];
        struct named_counts counts = counts_of(merge, wire, i, rule);
        if (task->matches)
            add_row(merge,
                    &(struct named_row){task->comm, task->cgroup, event, wire->row_cpu[i], stacks[user_stack],
                                        stacks[wire->row_kernel_stack[i]], rule},
                    counts);
    }
    free(tasks);
    free(stacks);
}

static bool add_sum(void *context, const struct stored_profile *stored)
{
    struct merge *merge = context;
    const char *wanted = merge->query->request->event;
    const char *event = box_text(&merge->text, stored->wire->event);
    merge->stored = stored;
    if (!wanted || strcmp(event, wanted) == 0)
        add_rows(merge, stored->wire, dictionary_add_text(&merge->profile->texts, event));
    return has_room(merge);
}

/* The kernel evens out the rate of samples, so only for time and cycles are they a fair measure of
 * the event. */
static bool needs_weight(const struct named_profile *profile)
{
    if (!dictionary_count(&profile->rows))
        return false;
    uint32_t event = ((const struct named_row *)dictionary_key(&profile->rows, 0))->event;
    for (uint32_t row = 1; row < dictionary_count(&profile->rows); row++)
        if (((const struct named_row *)dictionary_key(&profile->rows, row))->event != event)
            return false;
    const char *name = dictionary_key(&profile->texts, event);
    return !event_is_clock(name) && !text_after(name, "cycles") && !text_after(name, "cpu-cycles");
}

static void write_profile(struct query *query, struct named_profile *profile)
{
    profile->by_weight =
        query->request->weight || (query->request->format != FORMAT_FOLDED && needs_weight(profile));
    switch (query->request->format) {
    case FORMAT_TOP:
        profile->samples_dropped = query_samples_dropped(query);
        profile_write_top(query->out, profile, query->request->limit);
        break;
    case FORMAT_JSON:
        profile_write_json(query->out, profile);
        break;
    case FORMAT_FOLDED:
        profile_write_folded(query->out, profile);
        break;
    default:
        profile_write_pprof(query->out, profile);
        break;
    }
}

void query_merge_profile(struct query *query, struct named_profile *profile)
{
    struct merge merge = {.query = query, .profile = profile};
    struct store_cut cut = {0};
    if (profile->observer)
        cut = (struct store_cut){profile->observer->step_ns, profile->observer->by_device,
                                 .no_user_stacks = !query->request->function};
    struct store_extent extent =
        store_profiles(query->querier->store, &query->request->selection, cut, add_sum, &merge);
    profile->start_ns = LESSER(profile->start_ns, extent.start_ns);
    profile->end_ns = GREATER(profile->end_ns, extent.end_ns);
    profile->grain_ns = GREATER(profile->grain_ns, extent.grain_ns);
    buffer_free(&merge.text);
}

void query_profile(struct query *query)
{
    if (query->request->format == FORMAT_FLAME) {
        query_flame(query);
        return;
    }
    struct named_profile profile;
    named_profile_init(&profile, query->querier->store, &query->querier->symbols);
    profile.namer.shows_lines = query->request->lines;
    if (query->request->lines || query->request->format == FORMAT_PPROF)
        profile.namer.detail = DETAIL_PLACES;
    query_merge_profile(query, &profile);
    if (query->result == 0)
        write_profile(query, &profile);
    named_profile_free(&profile);
}
