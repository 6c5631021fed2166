/* Each device's load, unfiltered. Of its stacks that needs only the kernel's, and of those only what they say
 * of interrupts and idling, so the batches are read as they are, without being summed or named. */
#include "collector/query/device_loads.h"

#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/model/columns.h"
#include "collector/symbolise/named_profile.h"

enum {
    NOT_LOOKED_UP = UINT8_MAX
};

struct stack_kind {
    bool is_of_kernel;
    bool is_empty;
    struct stack_context context;
};

struct reading {
    const struct request *request;
    struct series *loads;
    struct named_profile names;
    struct buffer text;
    const struct run *gauge_run; /* these two are of the last batch that had a gauge */
    int64_t gauge_ns;
    /* Of the batch in hand. */
    const WireProfile *profile;
    uint32_t *modules; /* the namer's numbers, plus 1 */
    struct stack_kind *stacks;
    uint8_t callers[WIRE_STACK_MAX]; /* by depth: the marks of the frames, as return addresses */
    size_t known_depth;
};

static uint8_t marks_of(struct reading *reading, const struct column_frame *frame, bool is_return_address)
{
    struct namer *namer = &reading->names.namer;
    uint32_t *module = &reading->modules[frame->module];
    *module = *module ? *module : namer_module(namer, reading->profile->modules[frame->module]) + 1;
    return namer_marks(namer,
                       namer_frames(namer, *module - 1, frame->offset, is_return_address).functions[0]);
}

static void judge_stack(void *context, const struct column_stack *stack)
{
    struct reading *reading = context;
    struct stack_kind *kind = &reading->stacks[stack->number];
    uint8_t marks[WIRE_STACK_MAX];
    reading->known_depth = LESSER(reading->known_depth, stack->shared);
    if (!kind->is_of_kernel)
        return;
    memset(reading->callers + reading->known_depth, NOT_LOOKED_UP, stack->depth - reading->known_depth);
    reading->known_depth = stack->depth;
    for (size_t i = stack->depth; i-- > 0;) {
        bool is_interrupted = i + 1 == stack->depth || marks[i + 1] & MARK_ENTRY;
        if (!is_interrupted && reading->callers[i] == NOT_LOOKED_UP)
            reading->callers[i] = marks_of(reading, &stack->frames[i], true);
        marks[i] = is_interrupted ? marks_of(reading, &stack->frames[i], false) : reading->callers[i];
    }
    kind->is_empty = !stack->depth;
    kind->context = context_of(marks, stack->depth);
}

static void judge_stacks(struct reading *reading, const WireProfile *profile)
{
    reading->profile = profile;
    reading->modules = must_allocate(profile->n_modules, sizeof(*reading->modules));
    reading->stacks = must_allocate(profile->n_stack_shared + 1, sizeof(*reading->stacks));
    reading->stacks->is_empty = true;
    reading->known_depth = 0;
    for (size_t i = 0; i < profile->n_row_samples; i++)
        reading->stacks[profile->row_kernel_stack[i]].is_of_kernel = true;
    columns_visit_stacks(profile, judge_stack, reading);
}

static void add_batch(void *context, const struct scanned_batch *batch)
{
    struct reading *reading = context;
    const WireProfile *profile = batch->body->profile;
    const char *event = profile ? box_text(&reading->text, profile->event) : NULL;
    if (!event || (!profile->n_row_samples && !event_is_gauge(event)))
        return;
    struct series_point *point = series_at(reading->loads, 0, batch->run->device_number, event);
    if (event_is_gauge(event) && (batch->run != reading->gauge_run || batch->end_ns != reading->gauge_ns)) {
        point->samples = 0;
        memset(point->weights, 0, sizeof(point->weights));
        reading->gauge_run = batch->run;
        reading->gauge_ns = batch->end_ns;
    }
    judge_stacks(reading, profile);
    for (struct column_row row = {0}; columns_next_row(profile, &row);) {
        const struct stack_kind *kind = &reading->stacks[row.kernel_stack];
        if (kind->context.idle && !reading->request->idle)
            continue;
        point->samples += row.counts.samples;
        point->weights[kind->is_empty ? LAYER_USER : layer_of_context(kind->context.context)] +=
            row.counts.weight;
    }
    free(reading->modules);
    free(reading->stacks);
}

static void add_span(void *reading, const struct span *span)
{
    series_add_span(((struct reading *)reading)->loads, span);
}

bool device_loads_can_answer(const struct request *request)
{
    return !request_has_task(request) && !request->event && !request->program && !request->function &&
           !request->per && !request->state && request->cpu < 0 && request->context < 0;
}

struct scanned device_loads_read(struct query *query, struct series *loads)
{
    struct reading reading = {.request = query->request, .loads = loads};
    named_profile_init(&reading.names, query->querier->store, &query->querier->symbols);
    struct scanned scanned =
        scan_roster(query->roster, &(struct scan){.span = add_span, .batch = add_batch, .context = &reading});
    named_profile_free(&reading.names);
    buffer_free(&reading.text);
    return scanned;
}
