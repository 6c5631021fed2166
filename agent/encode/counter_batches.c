#include "agent/encode/counter_batches.h"

#include "agent/encode/wire_metric.h"
#include "common/log.h"

/* An event that several groups have is reported from the first alone, so that no one adds it up twice. */
static void append_group(const struct counter_batches *batches, size_t core, size_t number,
                         uint32_t *reported)
{
    const struct core_plan *plan = &batches->counting->plan->cores[core];
    const struct counter_group *group = &plan->groups[number];
    WireCountedEvent events[PLANNER_EVENTS_MAX];
    WireCountedEvent *event_pointers[PLANNER_EVENTS_MAX];
    uint32_t positions[PLANNER_EVENTS_MAX] = {0};
    WireCounterGroup wire = WIRE_INIT(COUNTER_GROUP);
    wire.pmu = wire_text(plan->core.pmu);
    wire.events = event_pointers;
    for (uint32_t i = 0; i < group->size; i++) {
        uint8_t member = group->members[i];
        events[i] = (WireCountedEvent)WIRE_INIT(COUNTED_EVENT);
        events[i].name = wire_text(plan->events[member].name);
        events[i].silent = counting_silent(batches->counting, core) >> member & 1;
        events[i].repeated = *reported >> member & 1;
        *reported |= UINT32_C(1) << member;
        positions[member] = i;
        wire.events[wire.n_events++] = &events[i];
    }
    WireMetric metrics[PLANNER_WANTS_MAX];
    WireMetric *metric_pointers[PLANNER_WANTS_MAX];
    uint32_t operands[PLANNER_WANTS_MAX][FORMULA_OPERANDS_MAX];
    wire.metrics = metric_pointers;
    for (size_t i = 0; i < plan->want_count; i++) {
        const struct want *want = &plan->wants[i];
        if (want->group != (int)number || !want->formula[0])
            continue;
        for (size_t operand = 0; operand < want->operand_count; operand++)
            operands[i][operand] = positions[want->operands[operand]];
        metrics[i] = wire_metric(want, operands[i]);
        wire.metrics[wire.n_metrics++] = &metrics[i];
    }
    WireBatch part = WIRE_INIT(BATCH);
    part.n_counter_groups = 1;
    part.counter_groups = (WireCounterGroup *[]){&wire};
    sealer_append(&batches->encoder->sealer, &part.base);
}

static void append_statistics_group(const struct counter_batches *batches)
{
    WireCountedEvent events[] = {WIRE_INIT(COUNTED_EVENT), WIRE_INIT(COUNTED_EVENT)};
    events[0].name = wire_text("runs");
    events[1].name = wire_text("run-time");
    WireCounterGroup wire = WIRE_INIT(COUNTER_GROUP);
    wire.n_events = COUNT_OF(events);
    wire.events = (WireCountedEvent *[]){&events[0], &events[1]};
    WireBatch part = WIRE_INIT(BATCH);
    part.n_counter_groups = 1;
    part.counter_groups = (WireCounterGroup *[]){&wire};
    sealer_append(&batches->encoder->sealer, &part.base);
}

static void begin(struct counter_batches *batches)
{
    const struct counter_plan *plan = batches->counting->plan;
    encoder_begin_measurements(batches->encoder, batches->books, 0, batches->start_ns, batches->end_ns);
    WireBatch part = WIRE_INIT(BATCH);
    part.counter_interval = batches->interval;
    sealer_append(&batches->encoder->sealer, &part.base);
    for (size_t core = 0; core < plan->core_count; core++) {
        uint32_t reported = 0;
        for (size_t group = 0; group < plan->cores[core].group_count; group++)
            append_group(batches, core, group, &reported);
    }
    if (batches->has_programs)
        append_statistics_group(batches);
    batches->room = batches->encoder->sealer.capacity / 2; /* so that it fits even if it does not compress */
}

void counter_batches_finish(struct counter_batches *batches)
{
    if (batches->room && !sealer_finish(&batches->encoder->sealer, 0, 0, 0))
        log_warning(
            "counter readings did not fit a batch, and are lost. Raise --memory, or count fewer events");
    batches->room = 0;
}

void counter_batches_add(void *batches, const struct counter_reading *reading)
{
    struct counter_batches *self = batches;
    const struct core_plan *cores = self->counting->plan->cores;
    WireReading wire = WIRE_INIT(READING);
    wire.group = (uint32_t)reading->group;
    for (size_t core = 0; core < LESSER(reading->core, self->counting->plan->core_count); core++)
        wire.group += (uint32_t)cores[core].group_count;
    wire.scope = reading->program  ? WIRE_SCOPE(BPF)
                 : reading->cgroup ? WIRE_SCOPE(CGROUP)
                                   : WIRE_SCOPE(SYSTEM);
    wire.cpu = reading->cpu;
    wire.subject = wire_text(reading->program ? reading->program : reading->cgroup ? reading->cgroup : "");
    wire.enabled_ns = reading->enabled_ns;
    wire.running_ns = reading->running_ns;
    wire.n_values =
        reading->core == READING_STATISTICS ? 2 : cores[reading->core].groups[reading->group].size;
    wire.values = (uint64_t *)reading->values;
    wire.runs = reading->runs;
    wire.n_overheads = reading->overheads ? wire.n_values : 0;
    wire.overheads = (double *)reading->overheads;
    WireBatch part = WIRE_INIT(BATCH);
    part.n_readings = 1;
    part.readings = (WireReading *[]){&wire};

    size_t size = protobuf_c_message_get_packed_size(&part.base);
    if (size >= self->room) {
        counter_batches_finish(self);
        begin(self);
    }
    sealer_append(&self->encoder->sealer, &part.base);
    self->room -= size;
}
