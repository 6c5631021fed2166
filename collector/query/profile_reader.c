#include "collector/query/profile_reader.h"

#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/model/cgroup_path.h"
#include "collector/query/device_loads.h"
#include "collector/query/misses.h"
#include "collector/symbolise/stages.h"

enum {
    EVENTS_NAMED = 8
};

struct merge {
    struct query *query;
    struct named_profile *profile;
    struct series *series;
    row_visitor *visit; /* NULL to keep the rows in the profile */
    void *context;
    bool met_pidless;
    struct stager stager;
    struct misses misses;
    struct buffer text;

    /* Of the profile whose rows are being added. */
    const struct scanned_profile *scanned;
    uint32_t *modules; /* the namer's numbers */
    uint32_t *stacks;
};

struct task {
    bool matches;
    uint32_t comm;
    uint32_t process;
    uint32_t pid;
    uint32_t cgroup;
};

/* Inlined functions get what room the frames leave, from the leaf on. */
static uint32_t name_stack(struct merge *merge, const struct column_frame *frames, size_t depth)
{
    struct named_profile *profile = merge->profile;
    uint32_t room[WIRE_STACK_MAX + 1];
    size_t first = WIRE_STACK_MAX;
    uint8_t marks[WIRE_STACK_MAX];
    room[first] = marks[0] = 0;
    for (size_t i = depth; i-- > 0;) {
        bool interrupted = i + 1 == depth || marks[i + 1] & MARK_ENTRY;
        struct chain chain =
            namer_frames(&profile->namer, merge->modules[frames[i].module], frames[i].offset, !interrupted);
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
    for (size_t i = 0; i < count && (request->program || request->function); i++) {
        struct function function = namer_describe(&profile->namer, functions[i]);
        stack->has_program |= request->program && function_in_program(&function, request->program);
        stack->has_function |= request->function && function_name_matches(function.name, request->function);
    }
    return number;
}

static void add_stack(void *context, const struct column_stack *stack)
{
    struct merge *merge = context;
    merge->stacks[stack->number] = name_stack(merge, stack->frames, stack->depth);
}

static struct task *match_tasks(struct merge *merge, const WireProfile *wire)
{
    const struct request *request = merge->query->request;
    struct task *tasks = must_allocate(wire->n_tasks, sizeof(*tasks));
    for (size_t i = 0; i < wire->n_tasks; i++) {
        const WireTask *task = wire->tasks[i];
        struct dictionary *texts = &merge->profile->texts;
        tasks[i].matches = request_matches_task(request, task, &merge->text);
        tasks[i].comm = dictionary_add_text(texts, box_text(&merge->text, task->comm));
        tasks[i].process = dictionary_add_text(texts, box_text(&merge->text, wire_task_process(task)));
        tasks[i].pid = merge->visit || request->format == FORMAT_JSON ? task->pid : 0;
        tasks[i].cgroup = dictionary_add_text(texts, box_text(&merge->text, task->cgroup));
        const char *process = dictionary_key(texts, tasks[i].process);
        const char *comm = dictionary_key(texts, tasks[i].comm);
        const char *cgroup = dictionary_key(texts, tasks[i].cgroup);
        misses_offer(&merge->misses, MISSED_PROCESS, process,
                     request->process && strcmp(process, request->process) == 0);
        misses_offer(&merge->misses, MISSED_COMM, comm, request->comm && strcmp(comm, request->comm) == 0);
        misses_offer(&merge->misses, MISSED_CGROUP, cgroup, cgroup_path_is_within(cgroup, request->cgroup));
        merge->misses.has_rows = true;
        merge->met_pidless |= !task->pid && !wire_equals(task->comm, "swapper");
    }
    return tasks;
}

static enum layer layer_of(const struct named_profile *profile, const struct named_row *row)
{
    const struct named_stack *stack = dictionary_value(&profile->stacks, row->kernel_stack);
    if (!dictionary_key_size(&profile->stacks, row->kernel_stack))
        return LAYER_USER;
    return layer_of_context(stack->context.context);
}

static void add_row(struct merge *merge, const struct named_row *row, struct sample_counts counts)
{
    const struct request *request = merge->query->request;
    struct named_profile *profile = merge->profile;
    const struct named_stack *kernel = dictionary_value(&profile->stacks, row->kernel_stack);
    const struct named_stack *user = dictionary_value(&profile->stacks, row->user_stack);
    const char *event = dictionary_key(&profile->texts, row->event);
    if ((request->cpu >= 0 && row->cpu != request->cpu) || (request->program && !kernel->has_program) ||
        (request->function && !kernel->has_function && !user->has_function) ||
        (request->context >= 0 && (int)kernel->context.context != request->context))
        return;
    merge->misses.has_match = true;
    if (request_is_of_packet_path(request) &&
        !stager_find(&merge->stager, profile, row->kernel_stack).is_on_path)
        return;
    if (kernel->context.idle && !request->idle) {
        *(uint64_t *)dictionary_entry_text(&profile->idle, event) += counts.samples;
    } else if (merge->visit) {
        merge->visit(merge->context, &(struct visited_row){profile, row, counts, event, merge->scanned});
    } else {
        sample_counts_add(dictionary_entry(&profile->rows, row, sizeof(*row), NULL), &counts);
        sample_counts_add(&profile->total, &counts);
    }
}

/* Its reads become the operands of the rule. */
static struct sample_counts counts_of(struct merge *merge, const struct column_row *row, uint32_t rule)
{
    const WireMetric *metric = merge->scanned->wire->metric;
    struct sample_counts counts = {.samples = row->counts.samples, .weight = row->counts.weight};
    for (size_t i = 0; rule && i < metric->n_operands; i++) {
        counts.reads[i] = row->counts.reads[metric->operands[i]];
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
    merge->modules = must_allocate(wire->n_modules, sizeof(*merge->modules));
    for (size_t i = 0; i < wire->n_modules; i++)
        merge->modules[i] = namer_module(&merge->profile->namer, wire->modules[i]);
    merge->stacks = must_allocate(wire->n_stack_shared + 1, sizeof(*merge->stacks));
    merge->stacks[0] = name_stack(merge, NULL, 0);
    columns_visit_stacks(wire, add_stack, merge);
    struct task *tasks = match_tasks(merge, wire);
    uint32_t rule = rule_of(merge->profile, wire);
    for (struct column_row row = {0}; columns_next_row(wire, &row);) {
        const struct task *task = &tasks[row.task];
        struct sample_counts counts = counts_of(merge, &row, rule);
        if (task->matches)
            add_row(merge,
                    &(struct named_row){task->comm, task->process, task->pid, task->cgroup, event, row.cpu,
                                        merge->stacks[row.user_stack], merge->stacks[row.kernel_stack],
                                        wire->tasks[row.task]->state, rule},
                    counts);
    }
    free(tasks);
    free(merge->stacks);
    free(merge->modules);
}

static void add_sum(void *context, const struct scanned_profile *scanned)
{
    struct merge *merge = context;
    const char *wanted = merge->query->request->event;
    const char *event = box_text(&merge->text, scanned->wire->event);
    merge->scanned = scanned;
    misses_offer(&merge->misses, MISSED_EVENT, event, wanted && strcmp(event, wanted) == 0);
    if (!wanted || strcmp(event, wanted) == 0)
        add_rows(merge, scanned->wire, dictionary_add_text(&merge->profile->texts, event));
}

static void add_span(void *context, const struct span *span)
{
    series_add_span(((struct merge *)context)->series, span);
}

static struct scanned read_rows(struct merge merge, struct scan scan)
{
    scan.span = add_span;
    scan.profile = add_sum;
    scan.context = &merge;
    merge.misses = misses_begin(merge.query->request);
    struct scanned scanned = scan_roster(merge.query->roster, &scan);
    const struct namer *namer = &merge.profile->namer;
    for (uint32_t i = 0; merge.misses.nearest[MISSED_FUNCTION].word && !merge.misses.has_match &&
                         i < dictionary_count(&namer->functions);
         i++) {
        const char *name = namer_describe(namer, i).name;
        misses_offer(&merge.misses, MISSED_FUNCTION, name,
                     function_name_matches(name, merge.query->request->function));
    }
    misses_note(&merge.misses, merge.query);
    if (merge.met_pidless && merge.query->request->pid)
        query_note(merge.query, "Some samples have no pid: those of many short-lived processes, and of "
                                "agents before 0.2. --process finds them.");
    buffer_free(&merge.text);
    stager_free(&merge.stager);
    return scanned;
}

void query_read_profile(struct query *query, struct named_profile *profile, struct series *times)
{
    struct scanned scanned =
        read_rows((struct merge){.query = query, .profile = profile, .series = times},
                  (struct scan){.no_pids = !query->request->pid && query->request->format != FORMAT_JSON});
    profile->extent = scanned.extent;
    profile->until_ns = scanned.until_ns;
}

struct scanned query_visit_rows(struct query *query, struct series *times, struct scan scan,
                                row_visitor *visit)
{
    struct named_profile profile;
    named_profile_init(&profile, query->querier->store, &query->querier->symbols);
    scan.by_device = times->by_device;
    scan.no_user_stacks &= !query->request->function;
    struct scanned scanned =
        read_rows((struct merge){query, &profile, times, visit, .context = scan.context}, scan);
    named_profile_free(&profile);
    return scanned;
}

static void add_load(void *loads, const struct visited_row *row)
{
    struct series_point *point = series_at(loads, row->scanned->step_ns, row->scanned->device, row->event);
    point->samples += row->counts.samples;
    point->weights[layer_of(row->profile, row->key)] += row->counts.weight;
}

struct scanned query_read_loads(struct query *query, struct series *loads, int64_t step_ns)
{
    if (loads->by_device && !step_ns && device_loads_can_answer(query->request))
        return device_loads_read(query, loads);
    return query_visit_rows(
        query, loads, (struct scan){.step_ns = step_ns, .no_user_stacks = true, .context = loads}, add_load);
}

void query_note_other_events(struct query *query, const struct series *series, const char *event)
{
    struct buffer others = {0};
    size_t count = 0;
    for (uint32_t i = 0; i < dictionary_count(&series->events) && count <= EVENTS_NAMED; i++) {
        const char *other = dictionary_key(&series->events, i);
        if (strcmp(other, event) != 0)
            buffer_print(&others, "%s%.64s", others.size ? ", " : "",
                         count++ < EVENTS_NAMED ? other : "and more");
    }
    if (count && !query->request->event)
        query_note(query, "This is %.64s alone. Also sampled: %s; --event NAME shows one.", event,
                   buffer_text(&others));
    buffer_free(&others);
}

void query_note_lost_time(struct query *query, struct covered covered)
{
    if (covered.lost_ns)
        query_note(
            query,
            "Samples were lost for %.2fs of CPU time. It is credited to the stacks just before each loss.",
            (double)covered.lost_ns / NS_PER_S);
}

void query_choose_event(struct query *query, struct named_profile *profile, const struct series *times,
                        bool alone)
{
    uint32_t best = UINT32_MAX;
    struct series_point best_time = {0};
    const char *event = series_main_event(times, NULL);
    for (uint32_t i = 0, last = best; i < dictionary_count(&profile->rows); i++) {
        uint32_t number = ((const struct named_row *)dictionary_key(&profile->rows, i))->event;
        if (number == last)
            continue;
        const char *name = dictionary_key(&profile->texts, last = number);
        struct series_point time = series_find(times, 0, name);
        if (best != UINT32_MAX && !event_outranks(name, &time, event, &best_time))
            continue;
        best = number;
        best_time = time;
        event = name;
    }
    named_profile_choose_event(profile, query->request->event ? query->request->event : event, alone);
    query_note_other_events(query, times, profile->event);
    query_note_lost_time(query, series_find(times, 0, profile->event).covered);
}
