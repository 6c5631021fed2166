/* `query timeline`: the load of the average selected device, step by step. A batch counts whole in the step
 * in which it ends, with its samples and its time alike. */
#include <stdlib.h>

#include "collector/base/timestamp.h"
#include "collector/query/query.h"
#include "collector/query/sampled_time.h"
#include "collector/symbolise/named_profile.h"

enum {
    STEPS_WANTED = 400,
    ROW_BYTES = 2048, /* about what jansson takes for one */
};

enum layer {
    LAYER_USER,
    LAYER_KERNEL,
    LAYER_SOFTIRQ,
    LAYER_IRQ,
    LAYERS,
};

struct step {
    int64_t start_ns;
    int64_t end_ns;
    int64_t device_ns;
    uint64_t samples;
    uint64_t weights[LAYERS];
};

struct timeline {
    struct query *query;
    struct named_profile profile;
    struct dictionary steps; /* by their number since 1970 */
    int64_t step_ns;
};

/* A step has about a batch of each device at least. The longer ones are multiples of the store's roll-ups. */
static int64_t step_for(struct extent extent)
{
    static const int64_t seconds[] = {1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, 604800};
    int64_t batch_ns = LESSER(extent.longest_span_ns / 10 * 9, 60 * NS_PER_S);
    int64_t least_ns = GREATER((extent.to_ns - extent.from_ns) / STEPS_WANTED, batch_ns);
    size_t i = 0;
    while (i + 1 < COUNT_OF(seconds) && seconds[i] * NS_PER_S < least_ns)
        i++;
    return seconds[i] * NS_PER_S;
}

static struct step *step_at(struct timeline *timeline, int64_t time_ns)
{
    int64_t number = time_ns / timeline->step_ns;
    return dictionary_entry(&timeline->steps, &number, sizeof(number), NULL);
}

static bool add_span(void *context, const struct store_span *span)
{
    struct timeline *timeline = context;
    if (strcmp(span->event, timeline->query->request->event) != 0)
        return true;
    struct step *step = step_at(timeline, span->end_ns);
    step->start_ns = step->device_ns ? LESSER(step->start_ns, span->start_ns) : span->start_ns;
    step->end_ns = GREATER(step->end_ns, span->end_ns);
    step->device_ns += LESSER(span->end_ns - span->start_ns, INT64_MAX - step->device_ns);
    return query_within(timeline->query, (size_t)dictionary_count(&timeline->steps) * ROW_BYTES);
}

static enum layer layer_of(const struct named_profile *profile, const struct named_row *row)
{
    const struct named_stack *stack = dictionary_value(&profile->stacks, row->kernel_stack);
    if (!dictionary_key_size(&profile->stacks, row->kernel_stack))
        return LAYER_USER;
    enum context context = stack->context.context;
    return context == CONTEXT_IRQ ? LAYER_IRQ : context == CONTEXT_SOFTIRQ ? LAYER_SOFTIRQ : LAYER_KERNEL;
}

static void add_row(void *context, int64_t time_ns, const char *device, const struct named_row *row,
                    const struct named_counts *counts, bool idle)
{
    (void)device;
    struct timeline *timeline = context;
    if (idle && !timeline->query->request->idle)
        return;
    struct step *step = step_at(timeline, time_ns);
    step->samples += counts->samples;
    step->weights[layer_of(&timeline->profile, row)] += counts->weight;
}

/* Returns the longest roll-up that the store had to use, or 0. */
static int64_t read_steps(struct timeline *timeline)
{
    struct query *query = timeline->query;
    const struct profile_observer observer = {
        .row = add_row, .context = timeline, .step_ns = timeline->step_ns};
    dictionary_free(&timeline->steps);
    named_profile_init(&timeline->profile, query->querier->store, &query->querier->symbols);
    timeline->profile.observer = &observer;
    store_spans(query->querier->store, &query->request->selection, add_span, timeline);
    if (query->result == 0)
        query_merge_profile(query, &timeline->profile);
    int64_t grain_ns = timeline->profile.grain_ns;
    named_profile_free(&timeline->profile);
    return grain_ns;
}

static int by_number(const void *left, const void *right, void *steps)
{
    return ORDER(*(const int64_t *)dictionary_key(steps, *(const uint32_t *)left),
                 *(const int64_t *)dictionary_key(steps, *(const uint32_t *)right));
}

static json_t *describe(const struct step *step, const char *event)
{
    static const char *const names[LAYERS] = {"user", "kernel", "softirq", "irq"};
    json_t *row =
        json_pack("{ss sI sI ss ss sI}", "time", timestamp_format(step->start_ns).text, "span_ns",
                  (json_int_t)(step->end_ns - step->start_ns), "device_ns", (json_int_t)step->device_ns,
                  "event", event, "unit", event_unit(event), "samples", (json_int_t)step->samples);
    uint64_t weight = 0;
    for (size_t i = 0; i < LAYERS; i++) {
        json_object_set_new(row, names[i], json_real(event_load(event, step->weights[i], step->device_ns)));
        weight += step->weights[i];
    }
    json_object_set_new(row, "load", json_real(event_load(event, weight, step->device_ns)));
    return row;
}

static void write_steps(struct query *query, struct dictionary *steps)
{
    static const struct column columns[] = {
        {"TIME", "time"},     {"SPAN", "span_ns"},
        {"LOAD", "load"},     {"USER", "user"},
        {"KERNEL", "kernel"}, {"SOFTIRQ", "softirq"},
        {"IRQ", "irq"},       {"UNIT", "unit"},
        {"EVENT", "event"},   {0},
    };
    json_t *rows = json_array();
    uint32_t *order = dictionary_sorted(steps, by_number, steps);
    for (uint32_t i = 0; i < dictionary_count(steps); i++) {
        const struct step *step = dictionary_value(steps, order[i]);
        if (step->device_ns)
            json_array_append_new(rows, describe(step, query->request->event));
    }
    query_write_rows(query, rows, columns, "No sample matches.");
    free(order);
}

void query_timeline(struct query *query)
{
    struct store *store = query->querier->store;
    struct request request = *query->request;
    struct query part = *query;
    struct timeline timeline = {.query = &part, .steps.value_size = sizeof(struct step)};
    struct sampled_time time = {0};
    part.request = &request;
    if (!request.event) {
        sampled_time_read(&time, store, &request.selection);
        request.event = sampled_time_main_event(&time, NULL);
    }
    int64_t step_ns = request.step_ns ? request.step_ns : step_for(extent_of(store, &request.selection));
    while (step_ns > timeline.step_ns && part.result == 0) {
        request.selection.grain_ns = timeline.step_ns = step_ns;
        step_ns = read_steps(&timeline);
    }
    if (part.result == 0)
        write_steps(&part, &timeline.steps);
    query->result = part.result;
    dictionary_free(&timeline.steps);
    sampled_time_free(&time);
}
