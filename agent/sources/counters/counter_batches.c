#include "agent/sources/counters/counter_batches.h"

#include "agent/sources/counters/wire_metric.h"

struct describing {
    const struct counting *counting;
    part_visitor *visit;
    void *context;
};

static void give_group(const struct describing *describing, WireCounterGroup *group)
{
    WireBatch part = WIRE_INIT(BATCH);
    part.n_counter_groups = 1;
    part.counter_groups = &group;
    describing->visit(describing->context, &part);
}

/* An event that several groups have is reported from the first alone, so that no one adds it up twice. */
static void append_group(const struct describing *describing, size_t core, size_t number, uint32_t *reported)
{
    const struct core_plan *plan = &describing->counting->plan->cores[core];
    const struct counter_group *group = &plan->groups[number];
    WireCountedEvent events[PACKING_EVENTS_MAX];
    WireCountedEvent *event_pointers[PACKING_EVENTS_MAX];
    uint32_t positions[PACKING_EVENTS_MAX] = {0};
    WireCounterGroup wire = WIRE_INIT(COUNTER_GROUP);
    wire.pmu = wire_text(plan->core.pmu);
    wire.events = event_pointers;
    for (uint32_t i = 0; i < group->size; i++) {
        uint8_t member = group->members[i];
        events[i] = (WireCountedEvent)WIRE_INIT(COUNTED_EVENT);
        events[i].name = wire_text(plan->events[member].name);
        events[i].silent = counting_silent(describing->counting, core) >> member & 1;
        events[i].repeated = *reported >> member & 1;
        *reported |= UINT32_C(1) << member;
        positions[member] = i;
        wire.events[wire.n_events++] = &events[i];
    }
    WireMetric metrics[PACKING_WANTS_MAX];
    WireMetric *metric_pointers[PACKING_WANTS_MAX];
    uint32_t operands[PACKING_WANTS_MAX][FORMULA_OPERANDS_MAX];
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
    give_group(describing, &wire);
}

static void append_statistics_group(const struct describing *describing)
{
    WireCountedEvent events[] = {WIRE_INIT(COUNTED_EVENT), WIRE_INIT(COUNTED_EVENT)};
    events[0].name = wire_text("runs");
    events[1].name = wire_text("run-time");
    WireCounterGroup wire = WIRE_INIT(COUNTER_GROUP);
    wire.n_events = COUNT_OF(events);
    wire.events = (WireCountedEvent *[]){&events[0], &events[1]};
    give_group(describing, &wire);
}

void counter_batches_describe(const struct reading_interval *interval, part_visitor *visit, void *context)
{
    const struct counter_batches *self = (const struct counter_batches *)interval;
    const struct counter_plan *plan = self->counting->plan;
    const struct describing describing = {self->counting, visit, context};
    WireBatch part = WIRE_INIT(BATCH);
    part.counter_interval = self->interval;
    visit(context, &part);
    for (size_t core = 0; core < plan->core_count; core++) {
        uint32_t reported = 0;
        for (size_t group = 0; group < plan->cores[core].group_count; group++)
            append_group(&describing, core, group, &reported);
    }
    if (self->has_programs)
        append_statistics_group(&describing);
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
    wire.subject = wire_text(reading->program  ? reading->program->name
                             : reading->cgroup ? reading->cgroup
                                               : "");
    if (reading->program) {
        wire.tag = wire_bytes(reading->program->tag, sizeof(reading->program->tag));
        wire.table = wire_bytes(reading->program->table.bytes, reading->program->table.size);
    }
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

    SINK_CALL(self->sink, take_reading, &self->head, &part);
}
