#include "collector/decode/validate.h"

#include <math.h>

#include "collector/decode/validate_bpf.h"
#include "common/figures.h"
#include "common/formula.h"

/* Limits that keep every sum and product of these values within 64 bits. */
#define TIME_MAX (UINT64_C(1) << 60) /* 36 years */
#define TOTAL_MAX (UINT64_C(1) << 48)
#define VALUE_MAX 1e100 /* and these within a double */

enum {
    LIST_MAX = 64,
    READINGS_MAX = 65536,
    FRAMES_MAX = 4 << 20, /* in all of a batch's stacks, with shared ones counted each time */
};

static const char *check_device(const WireDevice *device)
{
    if (!device)
        return "it does not describe its device";
    if (device->n_labels > LIST_MAX || device->n_limitations > LIST_MAX)
        return "it has more than 64 labels or limitations";
    size_t size = device->arch.len + device->kernel.len + device->agent_version.len;
    for (size_t i = 0; i < device->n_labels; i++)
        size += device->labels[i]->key.len + device->labels[i]->value.len;
    for (size_t i = 0; i < device->n_limitations; i++)
        size += device->limitations[i].len;
    return size > 16 * KIB ? "its device's description is longer than 16K" : NULL;
}

/* The drops from before sealing, or UINT64_MAX if the list cannot be true. */
static uint64_t unsealed_drops(WireDrop *const *drops, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (i >= LIST_MAX || drops[i]->count > TOTAL_MAX || drops[i]->reason.len > LIST_MAX)
            return UINT64_MAX;
        sum += drops[i]->sealed ? 0 : drops[i]->count;
    }
    return sum;
}

static const char *check_streams(const struct batch_header *header, const WireHealth *health)
{
    uint64_t sealed = 0;
    for (size_t i = 0; i < health->n_streams; i++) {
        const WireStreamTotals *stream = health->streams[i];
        if (i == WIRE_STREAMS_MAX || stream->event.len > TEXT_MAX || stream->sealed > TOTAL_MAX ||
            stream->here > stream->sealed || unsealed_drops(stream->dropped, stream->n_dropped) == UINT64_MAX)
            return "it lists more than 16 streams, or their totals cannot be true";
        sealed += stream->sealed;
    }
    return health->n_streams && sealed != header->items_total ? "its streams' totals do not balance" : NULL;
}

static const char *check_series(const WireSeries *series)
{
    if (!series->name.len || series->name.len > NAME_MAX_BYTES || series->unit.len > LIST_MAX ||
        (unsigned)series->rule > WIRE_RULE(LATEST))
        return "a series has no name, too long a name or unit, or an unknown rule";
    for (size_t i = 0; i < series->n_points; i++) {
        const WirePoint *point = series->points[i];
        bool is_bounded = fabs(point->value) <= VALUE_MAX &&
                          (!point->n_bounds || (point->n_bounds == 2 && fabs(point->bounds[0]) <= VALUE_MAX &&
                                                fabs(point->bounds[1]) <= VALUE_MAX));
        if (!is_bounded || !point->covered_ns || point->covered_ns > TIME_MAX ||
            point->subject.len > TEXT_MAX)
            return "a point of a series has a value or a time that cannot be true, or too long a subject";
    }
    return NULL;
}

static const char *check_figures(const WireFigures *figures)
{
    struct figure_reader reader = {.wire = figures};
    for (struct figure_line line; figures_next(&reader, &line);)
        if (!line.covered_ms || strlen(line.subject) > TEXT_MAX || reader.line > READINGS_MAX)
            return "it has too many figures, or one without a time or with too long a subject";
    if (figures && figures->second_loads.len &&
        (!figures->second_cpus || figures->second_cpus > WIRE_CPU_UNKNOWN ||
         figures->second_loads.len % figures->second_cpus))
        return "its loads are not of whole seconds";
    return figures && reader.line != figures->n_line_figures ? "its figures' columns differ in length" : NULL;
}

static const char *check_health(const struct batch_header *header, const WireHealth *health)
{
    if (!health)
        return "it has no health totals";
    uint64_t samples = unsealed_drops(health->samples_dropped, health->n_samples_dropped);
    uint64_t events = unsealed_drops(health->events_dropped, health->n_events_dropped);
    if (samples == UINT64_MAX || health->samples_seen != header->items_total + samples ||
        events > health->events_seen)
        return "its totals do not balance";
    uint64_t counts = health->events_seen | health->sideband_lost | health->throttles |
                      health->samples_unattributed | health->memory_budget_bytes | health->memory_peak_bytes;
    return counts > TOTAL_MAX || health->cpu_ns > TIME_MAX ? "its totals cannot be true"
                                                           : check_streams(header, health);
}

static const char *check_metric(const WireMetric *metric, size_t events)
{
    if (!metric->n_operands || metric->n_operands > FORMULA_OPERANDS_MAX ||
        metric->formula.len >= FORMULA_BYTES || metric->name.len > NAME_MAX_BYTES)
        return "a metric has no operand, or too many, or too long a name or formula";
    for (size_t i = 0; i < metric->n_operands; i++)
        if (metric->operands[i] >= events)
            return "a metric refers to an event that is not listed";
    return NULL;
}

static const char *check_group(const WireCounterGroup *group)
{
    const char *fault = NULL;
    if (group->n_events > WIRE_GROUP_EVENTS_MAX || group->n_metrics > LIST_MAX ||
        group->pmu.len > NAME_MAX_BYTES)
        return "a group has more than 64 events or metrics, or its PMU's name is too long";
    for (size_t i = 0; i < group->n_events; i++)
        if (group->events[i]->name.len > NAME_MAX_BYTES)
            return "an event's name is too long";
    for (size_t i = 0; i < group->n_metrics && !fault; i++)
        fault = check_metric(group->metrics[i], group->n_events);
    return fault;
}

static const char *check_counters(const WireBatch *body)
{
    const char *fault = body->n_readings > READINGS_MAX ? "it has more than 65536 readings" : NULL;
    for (size_t i = 0; i < body->n_counter_groups && !fault; i++)
        fault = check_group(body->counter_groups[i]);
    for (size_t i = 0; i < body->n_readings && !fault; i++) {
        const WireReading *reading = body->readings[i];
        if (reading->group >= body->n_counter_groups ||
            reading->n_values != body->counter_groups[reading->group]->n_events ||
            reading->tag.len > WIRE_TAG_BYTES || reading->table.len > WIRE_BUILD_ID_MAX ||
            reading->subject.len > TEXT_MAX)
            return "a reading does not match a group that is listed";
    }
    return fault;
}

static const char *check_reads(const WireProfile *profile)
{
    size_t events = profile->n_read_events;
    if (events > WIRE_READS_MAX || profile->n_row_reads != events * profile->n_row_samples ||
        (profile->metric && profile->metric->n_operands > WIRE_READS_MAX))
        return "its samples read too many events, or not all of them";
    for (size_t i = 0; i < events; i++)
        if (profile->read_events[i].len > NAME_MAX_BYTES)
            return "an event's name is too long";
    return profile->metric ? check_metric(profile->metric, events) : NULL;
}

static const char *check_tables(const WireProfile *profile)
{
    for (size_t i = 0; i < profile->n_modules; i++)
        if (profile->modules[i]->build_id.len > WIRE_BUILD_ID_MAX ||
            profile->modules[i]->name.len > NAME_MAX_BYTES)
            return "a module's build id or name is too long";
    for (size_t i = 0; i < profile->n_tasks; i++)
        if (profile->tasks[i]->comm.len > TEXT_MAX || profile->tasks[i]->cgroup.len > TEXT_MAX ||
            profile->tasks[i]->process.len > NAME_MAX_BYTES)
            return "a task's name or cgroup is too long";
    for (size_t i = 0; i < profile->n_tasks; i++)
        if ((unsigned)profile->tasks[i]->state > WIRE_STATE(RUNNABLE))
            return "a task has an unknown state";
    return profile->event.len > TEXT_MAX ? "the event's name is too long" : NULL;
}

static const char *check_stacks(const WireProfile *profile)
{
    if (profile->n_stack_fresh != profile->n_stack_shared ||
        profile->n_frame_offset_delta != profile->n_frame_module)
        return "its stack or frame columns differ in length";
    uint64_t depth = 0;
    uint64_t fresh = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < profile->n_stack_shared; i++) {
        if (profile->stack_shared[i] > depth)
            return "a stack shares more frames than the one before it has";
        depth = (uint64_t)profile->stack_shared[i] + profile->stack_fresh[i];
        fresh += profile->stack_fresh[i];
        total += depth;
        if (depth > WIRE_STACK_MAX || total > FRAMES_MAX)
            return "a stack is deeper than 1024 frames, or they have more than 4M in all";
    }
    if (fresh != profile->n_frame_module)
        return "its stacks do not add up to its frames";
    for (size_t i = 0; i < profile->n_frame_module; i++)
        if (profile->frame_module[i] >= profile->n_modules)
            return "a frame is in a module that is not listed";
    return NULL;
}

static const char *check_rows(const struct batch_header *header, const WireProfile *profile)
{
    size_t rows = profile->n_row_samples;
    if (profile->n_row_user_stack_delta != rows || profile->n_row_kernel_stack != rows ||
        profile->n_row_task != rows || profile->n_row_cpu != rows ||
        profile->n_row_weight != (profile->period ? 0 : rows))
        return "its row columns differ in length";
    uint64_t user_stack = 0;
    uint64_t samples = 0;
    for (size_t i = 0; i < rows; i++) {
        user_stack += (uint64_t)profile->row_user_stack_delta[i];
        if (user_stack > profile->n_stack_shared || profile->row_kernel_stack[i] > profile->n_stack_shared ||
            profile->row_task[i] >= profile->n_tasks)
            return "a row refers to a stack or a task that is not listed";
        samples += profile->row_samples[i];
    }
    return samples == header->items ? NULL : "its rows do not add up to the samples that its header states";
}

static const char *check_branches(const WireProfile *profile)
{
    size_t items = profile->n_branch_count;
    size_t events = profile->n_branch_events;
    const size_t lengths[] = {
        profile->n_branch_is_run,      profile->n_branch_task,       profile->n_branch_cpu,
        profile->n_branch_from_module, profile->n_branch_from_delta, profile->n_branch_to_module,
        profile->n_branch_to_delta,    profile->n_branch_unjudged,   profile->n_branch_mispredicted,
        profile->n_branch_untimed,     profile->n_branch_cycles,
    };
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (lengths[i] != items)
            return "its branch columns differ in length";
    if (events > WIRE_BRANCH_EVENTS_MAX || profile->n_branch_counters != events * items ||
        profile->n_branch_saturated != events * items)
        return "its branches log too many events, or not all of them";
    for (size_t i = 0; i < events; i++)
        if (profile->branch_events[i].len > NAME_MAX_BYTES)
            return "an event's name is too long";
    for (size_t i = 0; i < items; i++) {
        if (profile->branch_task[i] >= profile->n_tasks ||
            profile->branch_from_module[i] >= profile->n_modules ||
            profile->branch_to_module[i] >= profile->n_modules)
            return "a branch refers to a module or a task that is not listed";
        uint32_t count = profile->branch_count[i];
        if (!count || (uint64_t)profile->branch_unjudged[i] + profile->branch_mispredicted[i] > count ||
            profile->branch_untimed[i] > count)
            return "a branch's counts cannot be true";
    }
    return NULL;
}

static const char *check_measurements(const struct batch_header *header, const WireBatch *body)
{
    const char *fault = check_health(header, body->health);
    fault = fault ? fault : check_counters(body);
    fault = fault ? fault : check_figures(body->figures);
    for (size_t i = 0; i < body->n_series && !fault; i++)
        fault = check_series(body->series[i]);
    if (fault || !body->profile)
        return fault ? fault : header->items ? "its header states samples, and it has no profile" : NULL;
    fault = check_tables(body->profile);
    fault = fault ? fault : check_reads(body->profile);
    fault = fault ? fault : check_stacks(body->profile);
    fault = fault ? fault : check_branches(body->profile);
    return fault ? fault : check_rows(header, body->profile);
}

static const char *check_events(const struct batch_header *header, const WireBatch *body)
{
    for (size_t i = 0; i < body->n_events; i++) {
        const WireEvent *event = body->events[i];
        if (event->age_ns > body->clock->span_ns || event->window_ns > TIME_MAX)
            return "an event lies outside the batch's span";
        if (event->cgroup && event->cgroup->path.len > TEXT_MAX)
            return "a cgroup's path is too long";
        if ((event->oom || event->order || event->deletion) &&
            protobuf_c_message_get_packed_size(&event->base) > 4 * (size_t)TEXT_MAX)
            return "the description of an OOM kill or an order is too long";
        if ((event->incident && event->incident->span_ns > TIME_MAX) ||
            (event->order && !event->order->order))
            return "an incident's length cannot be true, or an order is missing";
    }
    return body->n_events == header->items ? NULL : "it has not the number of events that its header states";
}

static const char *check_symbols(const struct batch_header *header, const WireSymbolChunk *chunk)
{
    if (!chunk || !chunk->build_id.len || chunk->build_id.len > WIRE_BUILD_ID_MAX || (int)chunk->source <= 0)
        return "it has no symbol chunk with a build id and a source";
    if (chunk->index > header->sequence)
        return "its chunk's index is past its sequence number";
    size_t names = 0;
    for (size_t i = 0, length = 0; i < chunk->names.len; i++) {
        names += !chunk->names.data[i];
        length = chunk->names.data[i] ? length + 1 : 0;
        if (length > TEXT_MAX)
            return "a symbol's name is too long";
    }
    bool ended = !chunk->names.len || !chunk->names.data[chunk->names.len - 1];
    if (!ended || names != header->items || chunk->n_size != names || chunk->n_offset_delta != names)
        return "its names, sizes and offsets differ in number";
    return NULL;
}

const char *validate_batch(const struct batch_header *header, const WireBatch *body)
{
    const WireClock *clock = body->clock;
    if (!clock || clock->boot_id.len != WIRE_BOOT_ID_BYTES || clock->uptime_ns > TIME_MAX ||
        clock->span_ns > TIME_MAX || clock->remaining_ns > TIME_MAX)
        return "its clock is missing or cannot be true";
    const char *fault = validate_bpf(body);
    if (fault || batch_is_table(header))
        return fault ? fault : check_symbols(header, body->symbols);
    fault = check_device(body->device);
    return fault                           ? fault
           : header->class == BATCH_EVENTS ? check_events(header, body)
                                           : check_measurements(header, body);
}
