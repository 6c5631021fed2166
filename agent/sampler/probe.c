#include "agent/sampler/probe.h"

#include <errno.h>
#include <stdio.h>

#include "agent/attribute/attributor.h"
#include "agent/confine/filter.h"
#include "agent/counters/grouping.h"
#include "agent/linux/files.h"
#include "agent/sampler/bpf_watch.h"

_Static_assert((int)SAMPLE_GROUPS_MAX == (int)CORES_MAX, "each kind of core samples in its own way");

enum {
    ASSUMED_KHZ = 2000000
};

const struct core_plan *probe_reading_core(const struct counter_plan *plan)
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

/* One hardware event in frequency mode restarts the tick on every nohz_full CPU, watched or not. There the
 * period is fixed, at what gives the frequency on cycles when the core is flat out. */
static uint64_t period_for(const struct settings *settings, const struct core_plan *core)
{
    struct cpus isolated = cpus_read("nohz_full");
    if (settings->period || !cpus_count(&isolated) || perf_is_clock(&core->sample_event.code))
        return settings->period;
    char path[96];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq",
             core->core.probe_cpu);
    return core->sample_event.on_pmu ? (uint64_t)file_number(path, ASSUMED_KHZ) * 1000 / settings->frequency
                                     : 1000;
}

static void describe_group(struct sample_group *group, const struct settings *settings,
                           const struct core_plan *core, const struct core_plan *reading)
{
    *group = (struct sample_group){
        .cpus = core->core.cpus,
        .name = core->sample_event.name,
        .codes = {core->sample_event.code},
        .size = 1,
        .period = period_for(settings, core),
        .pinned = core->pmu_group_count > 0, /* or it would take turns with the counters */
    };
    for (size_t i = 0; reading && reads_alike(core, reading) && i < core->sample_metric.operand_count; i++) {
        const struct event *member = grouping_sample_member(core, i);
        group->reads[group->read_count++] = member ? (uint8_t)group->size : 0;
        if (member)
            group->codes[group->size++] = member->code;
    }
}

int probe_box(const struct settings *settings, const struct counter_plan *plan, struct perf_setup *setup,
              struct limitations *limitations, struct error *error)
{
    attributor_probe(limitations);
    bpf_watch_probe(limitations);
    limitations_add(limitations, LACKS_SECCOMP, !filter_available());
    int result = -ENODEV;
    for (size_t i = 0; i < plan->core_count && result == -ENODEV; i++)
        result = perf_setup_probe(setup, settings->frequency, (unsigned)plan->cores[i].core.probe_cpu,
                                  limitations, error);
    if (result == -ENODEV)
        return error_set(error, ENODEV, "none of the CPUs to sample is online. Name others with --cpus");
    limitations_add(limitations, LACKS_PMU,
                    !settings->counters.sample_event[0] && !plan->cores[0].sample_event.on_pmu);
    setup->group_count = 0;
    for (size_t i = 0; result == 0 && i < plan->core_count; i++)
        if (plan->cores[i].samples)
            describe_group(&setup->groups[setup->group_count++], settings, &plan->cores[i],
                           probe_reading_core(plan));
    return result;
}
