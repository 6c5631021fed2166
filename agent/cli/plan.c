#include <stdio.h>
#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/planning.h"
#include "agent/sampler/budget.h"
#include "agent/sampler/report.h"
#include "agent/sampler/spool_plan.h"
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
    report_text(report, "unwind", "fp");
}

static void report_budget(struct report *report, const struct settings *settings, const struct budget *budget)
{
    report_size(report, "memory_budget_bytes", settings->memory_bytes);
    report_size(report, "memory_least_bytes", budget->least_bytes);
    report_open(report, "memory_split");
    for (int part = 0; part < BUDGET_PARTS; part++)
        report_size(report, budget_part_names[part], budget->parts[part]);
    report_close(report);
    report_open(report, "capacity");
    report_size(report, "sample_ring_bytes", budget->rings.samples_bytes);
    report_size(report, "sideband_ring_bytes", budget->rings.sideband_bytes);
    report_size(report, "audit_ring_bytes", budget->rings.audit_bytes);
    report_number(report, "bpf_programs", budget->bpf.programs);
    report_number(report, "processes", budget->pipeline.attributor.processes);
    report_number(report, "files", budget->pipeline.attributor.modules);
    report_number(report, "kernel_pieces", budget->pipeline.attributor.kernel_pieces);
    report_number(report, "cgroups", budget->pipeline.attributor.cgroups);
    report_number(report, "stacks", budget->pipeline.rows);
    report_size(report, "batch_bytes", budget->pipeline.batch_bytes);
    report_size(report, "queue_bytes", budget->queue_bytes);
    report_close(report);
}

static void report_group(struct report *report, const struct core_plan *plan, size_t number)
{
    const struct counter_group *group = &plan->groups[number];
    const char *names[PLANNER_EVENTS_MAX];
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

static void report_left_out(struct report *report, const struct want *want)
{
    if (!want->name[0] || want->group >= 0)
        return;
    report_open_item(report);
    report_text(report, "name", want->name);
    report_text(report, "reason", want->why_not);
    report_close(report);
}

static void report_core(struct report *report, const struct core_plan *plan)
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
    report_open_list(report, "groups");
    for (size_t i = 0; i < plan->group_count; i++)
        report_group(report, plan, i);
    report_close(report);
    report_open_list(report, "left_out");
    for (size_t i = 0; i < plan->want_count; i++)
        report_left_out(report, &plan->wants[i]);
    report_left_out(report, &plan->sample_metric);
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
        !planning_make(&settings, &counters, &budget, &status))
        return status;
    char text[96 * KIB];
    struct report report = report_begin(text, sizeof(text), json);
    report_settings(&report, &settings);
    report_budget(&report, &settings, &budget);
    report_open_list(&report, "cores");
    for (size_t i = 0; i < counters.core_count; i++)
        report_core(&report, &counters.cores[i]);
    report_close(&report);
    report_end(&report);
    fputs(text, stdout);
    return EXIT_SUCCESS;
}
