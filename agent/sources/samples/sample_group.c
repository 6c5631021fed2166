#include "agent/sources/samples/sample_group.h"

#include <stdio.h>
#include <strings.h>

#include "agent/linux/small_file.h"
#include "agent/sources/counters/also_sampled.h"

enum {
    ASSUMED_KHZ = 2000000,
    USUAL_PERIOD = 101, /* a prime, which keeps in step with no pattern */
};

const struct core_plan *sample_group_reading_core(const struct counter_plan *plan)
{
    for (size_t i = 0; i < plan->core_count; i++)
        if (plan->cores[i].sample_metric.operand_count)
            return &plan->cores[i];
    return NULL;
}

static bool reads_alike(const struct core_plan *a, const struct core_plan *b)
{
    bool alike =
        a->sample_metric.operand_count && strcmp(a->sample_metric.formula, b->sample_metric.formula) == 0;
    for (size_t i = 0; alike && i < a->sample_metric.operand_count; i++)
        alike = strcmp(a->events[a->sample_metric.operands[i]].name,
                       b->events[b->sample_metric.operands[i]].name) == 0;
    return alike;
}

static uint64_t greatest_hz(const struct core_plan *core, long fallback_khz)
{
    char path[96];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq",
             core->core.probe_cpu);
    return (uint64_t)file_number(path, fallback_khz) * 1000;
}

/* One hardware event in frequency mode restarts the tick on every nohz_full CPU, watched or not. There the
 * period is fixed, at what gives the frequency on cycles when the core is flat out. */
static void set_rate(struct sample_group *group, const struct core_plan *core, const struct event *event)
{
    struct cpus isolated = cpus_read("nohz_full");
    group->cpus = core->core.cpus;
    group->pinned = core->pmu_group_count > 0; /* or it would take turns with the counters */
    if (!group->period && cpus_count(&isolated) && !perf_is_clock(&event->code))
        group->period = event->on_pmu ? greatest_hz(core, ASSUMED_KHZ) / group->frequency : 1000;
}

/* In frequency mode the kernel stops and starts the PMU at each tick, which costs half as much as the
 * samples. */
static void fix_period_of_cycles(struct sample_group *group, const struct core_plan *core)
{
    if (group->period || strcasecmp(core->sample_event.name, "cycles") != 0)
        return;
    uint64_t hz = greatest_hz(core, 0);
    group->period = (hz ? hz : perf_measure_cycles_hz()) / group->frequency;
    group->is_nominal = true;
}

/* The event's position in the group, where it is added if it is new. */
static uint8_t enrol(struct sample_group *group, const struct event *event)
{
    size_t position = 0;
    while (position < group->size && strcasecmp(group->names[position], event->name) != 0)
        position++;
    if (position == group->size) {
        group->names[group->size] = event->name;
        group->codes[group->size++] = event->code;
    }
    return (uint8_t)position;
}

static void gather(struct sample_group *group, const struct counter_plan *plan, const struct core_plan *core)
{
    const struct core_plan *reading = sample_group_reading_core(plan);
    *group = (struct sample_group){.branches = {core->branches.sample_type, core->branches.counter_width, 0}};
    enrol(group, &core->sample_event);
    /* Slots follow the order of the members, so the events that log come before those that are only read. */
    for (size_t i = 0; i < core->branches.asked_count; i++) {
        if (core->branches.asked[i].why_not[0])
            continue;
        group->logging |= UINT32_C(1) << enrol(group, &core->branches.asked[i].event);
        group->branches.slots++;
    }
    for (size_t i = 0; reading && reads_alike(core, reading) && i < core->sample_metric.operand_count; i++)
        group->reads[group->read_count++] = enrol(group, &core->events[core->sample_metric.operands[i]]);
}

static struct logged_events logged_by(const struct sample_group *group)
{
    struct logged_events logged = {0};
    for (size_t i = 0; i < group->size; i++)
        if (group->logging >> i & 1)
            logged.names[logged.count++] = group->names[i];
    return logged;
}

struct logged_events sample_group_logged(const struct counter_plan *plan)
{
    struct sample_group group = {0};
    for (size_t i = 0; i < plan->core_count && !group.logging; i++)
        gather(&group, plan, &plan->cores[i]);
    return logged_by(&group);
}

bool sample_group_has_branches(const struct counter_plan *plan)
{
    bool any = false;
    for (size_t i = 0; i < plan->core_count; i++)
        any |= plan->cores[i].branches.sample_type != 0;
    return any;
}

void sample_group_describe(struct sample_group *group, const struct settings *settings,
                           const struct counter_plan *plan, const struct core_plan *core)
{
    gather(group, plan, core);
    group->period = settings->period;
    group->frequency = settings->frequency;
    set_rate(group, core, &core->sample_event);
    if (!settings->command.pid) /* whose short processes are better sampled from a short period up */
        fix_period_of_cycles(group, core);
    struct logged_events own = logged_by(group);
    struct logged_events described = sample_group_logged(plan);
    bool alike = own.count == described.count;
    for (size_t i = 0; alike && i < own.count; i++)
        alike = strcmp(own.names[i], described.names[i]) == 0;
    if (!alike)
        group->logging = group->branches.slots = 0;
    group->branches.sample_type |= group->logging ? BRANCH_SAMPLE_COUNTERS : 0;
}

void sample_group_describe_also(struct sample_group *group, const struct settings *settings,
                                const struct core_plan *core, size_t position)
{
    const struct also_sampled *also = &core->also[position];
    *group = (struct sample_group){.period = also->period,
                                   .frequency = also->frequency ? also->frequency : settings->frequency};
    /* At a frequency, the kernel gives a burst's weight to whatever is sampled after it. */
    if (!also->period && !also->frequency && !also->event.on_pmu && !perf_is_clock(&also->event.code))
        group->period = USUAL_PERIOD;
    enrol(group, &also->event);
    set_rate(group, core, &also->event);
}

uint32_t sample_group_streams(const struct counter_plan *plan)
{
    uint32_t streams = 1;
    for (size_t i = 0; i < ALSO_SAMPLED_MAX; i++)
        streams += also_sampled_anywhere(plan, i);
    return streams;
}
