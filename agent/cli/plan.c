#include <stdio.h>
#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/preflight.h"
#include "agent/linux/limitations.h"
#include "agent/run/report.h"
#include "agent/run/spool_plan.h"
#include "agent/session/budget.h"
#include "agent/sources/samples/sample_group.h"
#include "common/units.h"

static const char usage[] =
    "Usage: perfmote plan [--json] [FLAGS OF run]\n\n"
    "Shows the settings, the memory split and the counter groups that `run` would use with the same flags.";

static void report_settings(struct report *report, const struct settings *settings)
{
    char cpus[512];
    cpus_format(&settings->sampled, cpus, sizeof(cpus));
    report_text(report, "device", settings->device);
    const char *labels[LABELS_MAX];
    char texts[LABELS_MAX][sizeof(struct label)];
    for (size_t i = 0; i < settings->labels.count; i++) {
        snprintf(texts[i], sizeof(texts[i]), "%s=%s", settings->labels.at[i].key,
                 settings->labels.at[i].value);
        labels[i] = texts[i];
    }
    report_list(report, "labels", labels, settings->labels.count);
    report_text(report, "destination", settings->output[0] ? settings->output : settings->collector.text);
    report_text(report, "state_dir", settings->state_dir);
    struct spool_plan spool = spool_plan_make(settings);
    report_size(report, "spool_bytes", spool.cap_bytes);
    report_truth(report, "spool_in_ram", spool.in_ram);
    if (spool.in_ram)
        report_text(report, "spool_note", SPOOL_IN_RAM_EFFECT ". " SPOOL_IN_RAM_REMEDY);
    report_text(report, "cpus", cpus);
    report_number(report, "frequency", settings->frequency);
    report_text(report, "interval", units_duration(settings->interval_ns).text);
}

static void report_unwinding(struct report *report, const struct settings *settings,
                             const struct budget *budget)
{
    report_text(report, "unwind", budget->allotment.copies.bytes ? "tables" : "fp");
    if (!budget->allotment.copies.bytes && settings->unwind == UNWIND_AUTO) {
        const struct limitation_text *text = &limitation_texts[LACKS_STACK_COPIES];
        char note[256];
        snprintf(note, sizeof(note), "no room for %s. %s", text->feature, text->remedy);
        report_text(report, "unwind_note", note);
    }
}

static void report_appliance(struct report *report, const struct settings *settings,
                             const struct budget *budget)
{
    const char *names[] = {"packets", "processes", "vitals", "incidents", "drops"};
    report_list(report, "measures", names,
                budget->allotment.appliance ? COUNT_OF(names) - settings->no_drops : 0);
    if (!budget->allotment.appliance)
        report_text(report, "measures_note",
                    "no room for packets, drops, processes, vitals and incidents. Raise --memory");
    report_text(report, "waits", budget->allotment.focus ? settings->waits : "");
    report_text(report, "growth", budget->allotment.focus ? settings->growth : "");
    report_truth(report, "allow_orders", settings->allow_orders);
    if (settings_focus(settings) && !budget->allotment.focus)
        report_text(report, "focus_note", "no room for waits, growth and ordered events. Raise --memory");
}

static void report_budget(struct report *report, const struct settings *settings, const struct budget *budget)
{
    const struct allotment *allotment = &budget->allotment;
    report_size(report, "memory_budget_bytes", settings->memory_bytes);
    report_size(report, "memory_least_bytes", budget->least_bytes);
    report_open(report, "memory_split");
    for (int part = 0; part < BUDGET_PARTS; part++)
        report_size(report, budget_part_names[part], allotment->parts[part]);
    report_close(report);
    report_open(report, "capacity");
    for (size_t i = 0; i < allotment->capacity_count; i++) {
        const char *name = allotment->capacities[i].name;
        (strstr(name, "_bytes") ? report_size : report_number)(report, name, allotment->capacities[i].amount);
    }
    report_close(report);
}

static void report_group(struct report *report, const struct core_plan *plan, size_t number)
{
    const struct counter_group *group = &plan->groups[number];
    const char *names[PACKING_EVENTS_MAX];
    report_open_item(report);
    for (size_t i = 0; i < group->size; i++)
        names[i] = plan->events[group->members[i]].name;
    report_list(report, "events", names, group->size);
    size_t count = 0;
    for (size_t i = 0; i < plan->want_count; i++)
        if (plan->wants[i].group == (int)number && plan->wants[i].formula[0])
            names[count++] = plan->wants[i].name;
    report_list(report, "metrics", names, count);
    report_fraction(report, "coverage", 1, group->on_pmu ? plan->pmu_group_count : 1);
    report_close(report);
}

static void report_member(struct report *report, const struct sample_group *group, size_t member)
{
    struct perf_event_attr attr = perf_member_attr(&(struct perf_event_attr){0}, group, member);
    report_open_item(report);
    report_text(report, "event", group->names[member]);
    report_number(report, "type", attr.type);
    report_number(report, "config", attr.config);
    report_truth(report, "branch_stack", attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
    report_number(report, "branch_sample_type", attr.branch_sample_type);
    if (group->logging >> member & 1)
        report_number(report, "slot",
                      (uint64_t)__builtin_popcount(group->logging & ((UINT32_C(1) << member) - 1)));
    report_close(report);
}

static void report_reason(struct report *report, const char *name, const char *reason)
{
    report_open_item(report);
    report_text(report, "name", name);
    report_text(report, "reason", reason);
    report_close(report);
}

static void report_branches(struct report *report, const struct sample_group *group,
                            const struct branch_plan *branches)
{
    report_open(report, "branches");
    report_truth(report, "stacks", branches->sample_type);
    report_number(report, "counter_width", group->logging ? branches->counter_width : 0);
    report_open_list(report, "group");
    for (size_t i = 0; branches->sample_type && i < group->size; i++)
        report_member(report, group, i);
    report_close(report);
    report_open_list(report, "left_out");
    if (branches->why_not)
        report_reason(report, "branch stacks", branches->why_not);
    for (size_t i = 0; i < branches->asked_count; i++)
        if (branches->asked[i].why_not[0] || !group->logging)
            report_reason(report, branches->asked[i].event.name,
                          branches->asked[i].why_not[0] ? branches->asked[i].why_not
                                                        : "another kind of core logs other events");
    report_close(report);
    report_close(report);
}

static void report_left_out(struct report *report, const struct want *want)
{
    if (want->name[0] && want->group < 0)
        report_reason(report, want->name, want->why_not);
}

static void report_also_sampled(struct report *report, const struct settings *settings,
                                const struct core_plan *plan)
{
    report_open_list(report, "also_sampled");
    for (size_t i = 0; i < plan->also_count; i++) {
        struct sample_group group;
        if (plan->also[i].why_not[0])
            continue;
        sample_group_describe_also(&group, settings, plan, i);
        report_open_item(report);
        report_text(report, "event", group.names[0]);
        report_number(report, group.period ? "period" : "frequency",
                      group.period ? group.period : group.frequency);
        report_close(report);
    }
    report_close(report);
}

static void report_core(struct report *report, const struct settings *settings, const struct core_plan *plan,
                        const struct sample_group *group)
{
    char cpus[512];
    cpus_format(&plan->core.cpus, cpus, sizeof(cpus));
    report_open_item(report);
    report_text(report, "pmu", plan->core.pmu);
    report_text(report, "model", plan->core.model);
    report_text(report, "cpus", cpus);
    report_number(report, "general_counters", plan->core.general_counters);
    report_truth(report, "nmi_watchdog", plan->watchdog_counters);
    report_text(report, "sample_event", plan->samples ? plan->sample_event.name : "");
    report_text(report, "sample_metric", plan->sample_metric.operand_count ? plan->sample_metric.name : "");
    if (plan->also_count)
        report_also_sampled(report, settings, plan);
    if (plan->branches.sample_type || plan->branches.why_not)
        report_branches(report, group, &plan->branches);
    report_open_list(report, "groups");
    for (size_t i = 0; i < plan->group_count; i++)
        report_group(report, plan, i);
    report_close(report);
    report_open_list(report, "left_out");
    for (size_t i = 0; i < plan->want_count; i++)
        report_left_out(report, &plan->wants[i]);
    report_left_out(report, &plan->sample_metric);
    for (size_t i = 0; i < plan->also_count; i++)
        if (plan->also[i].why_not[0])
            report_reason(report, plan->also[i].event.name, plan->also[i].why_not);
    report_close(report);
    report_close(report);
}

int command_plan(int argc, char **argv)
{
    struct settings settings;
    struct budget budget;
    struct counter_plan counters;
    bool json = false;
    int status;
    if (!options_read(&settings, JSON_AND_PLAN_EXTRAS, &json, usage, argc, argv, &status) ||
        !preflight_run(&settings, &counters, &budget, &status))
        return status;
    char text[96 * KIB];
    struct report report = report_begin(text, sizeof(text), json);
    report_settings(&report, &settings);
    report_unwinding(&report, &settings, &budget);
    report_appliance(&report, &settings, &budget);
    report_budget(&report, &settings, &budget);
    report_open_list(&report, "cores");
    for (size_t i = 0; i < counters.core_count; i++) {
        struct sample_group group;
        sample_group_describe(&group, &settings, &counters, &counters.cores[i]);
        report_core(&report, &settings, &counters.cores[i], &group);
    }
    report_close(&report);
    report_end(&report);
    fputs(text, stdout);
    return EXIT_SUCCESS;
}
