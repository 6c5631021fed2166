#include <stdio.h>
#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/sampler/budget.h"
#include "agent/sampler/report.h"
#include "common/log.h"
#include "common/units.h"

static const char usage[] =
    "Usage: perfmote plan [--json] [FLAGS OF run]\n\n"
    "Shows the settings and the memory split that `run` would use with the same flags.";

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
    report_number(report, "processes", budget->pipeline.attributor.processes);
    report_number(report, "files", budget->pipeline.attributor.modules);
    report_number(report, "kernel_pieces", budget->pipeline.attributor.kernel_pieces);
    report_number(report, "cgroups", budget->pipeline.attributor.cgroups);
    report_number(report, "stacks", budget->pipeline.rows);
    report_size(report, "batch_bytes", budget->pipeline.batch_bytes);
    report_size(report, "queue_bytes", budget->queue_bytes);
    report_close(report);
}

int command_plan(int argc, char **argv)
{
    struct settings settings;
    struct budget budget;
    struct error error;
    bool json = false;
    int status;
    if (!options_read(&settings, &json, usage, argc, argv, &status))
        return status;
    if (budget_plan(&budget, &settings, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_USAGE;
    }
    char text[32 * KIB];
    struct report report = report_begin(text, sizeof(text), json);
    report_settings(&report, &settings);
    report_budget(&report, &settings, &budget);
    report_end(&report);
    fputs(text, stdout);
    return EXIT_SUCCESS;
}
