#include "agent/top/gauges.h"

#include <math.h>
#include <stdio.h>

#include "common/text.h"

/* The wire numbers the groups of all cores in a row. */
void gauges_take(struct gauges *gauges, const WireReading *reading)
{
    const struct core_plan *cores = gauges->counting->plan->cores;
    size_t core = 0;
    size_t number = reading->group;
    while (number >= cores[core].group_count)
        number -= cores[core++].group_count;
    const struct core_plan *plan = &cores[core];
    const struct counter_group *group = &plan->groups[number];
    for (size_t i = 0; reading->running_ns && i < plan->want_count; i++) {
        const struct want *want = &plan->wants[i];
        struct gauge *gauge = &gauges->at[core][i];
        if (want->group != (int)number)
            continue;
        gauge->enabled_ns += reading->enabled_ns;
        gauge->running_ns += reading->running_ns;
        for (size_t operand = 0; operand < want->operand_count; operand++)
            for (size_t member = 0; member < group->size; member++)
                if (group->members[member] == want->operands[operand])
                    gauge->counts[operand] += (double)reading->values[member] *
                                              ((double)reading->enabled_ns / (double)reading->running_ns);
    }
}

void gauges_describe(const struct gauges *gauges, size_t core, size_t number, char *text, size_t capacity)
{
    const struct core_plan *plan = &gauges->counting->plan->cores[core];
    const struct want *want = &plan->wants[number];
    const struct gauge *gauge = &gauges->at[core][number];
    struct formula_inputs inputs = {.count = want->operand_count,
                                    .seconds = (double)gauge->enabled_ns / NS_PER_S};
    memcpy(inputs.counts, gauge->counts, sizeof(inputs.counts));
    double value = gauge->counts[0];
    bool several = gauges->counting->plan->core_count > 1;
    snprintf(text, capacity, "%s%s%s ", several ? plan->core.pmu : "", several ? ":" : "", want->name);
    if (!gauge->running_ns)
        text_append(text, capacity, "(not counted)");
    else if (want->events & counting_silent(gauges->counting, core))
        text_append(text, capacity, "(counts nothing)");
    else if (want->formula[0] && !(formula_evaluate(want->formula, &inputs, &value) && isfinite(value) &&
                                   formula_plausible(value, want->least, want->most)))
        text_append(text, capacity, "(no value)");
    else
        text_append(text, capacity, want->formula[0] ? "%.3g" : "%.0f", value);
    if (gauge->running_ns && gauge->running_ns < gauge->enabled_ns - gauge->enabled_ns / 100)
        text_append(text, capacity, " (%.0f%% of the time)",
                    100 * (double)gauge->running_ns / (double)gauge->enabled_ns);
}
