#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/preflight.h"
#include "agent/linux/pseudo_nmi.h"
#include "agent/run/report.h"
#include "agent/run/run.h"
#include "agent/run/spool_plan.h"
#include "agent/session/source_table.h"
#include "common/units.h"

static const char usage[] =
    "Usage: perfmote check [--json] [FLAGS OF run]\n\n"
    "Tries each feature that the agent uses. Exits 1 if the box cannot be sampled at all.";

static void print_feature(const struct limitation_text *text, bool supported, bool json)
{
    if (!json) {
        printf("%-8s %-17s %s\n", supported ? "ok" : "missing", text->code, text->feature);
        if (!supported)
            printf("%27sWithout it, %s.\n%27s%s.\n", "", text->effect, "", text->remedy);
        return;
    }
    char line[1536];
    struct report report = report_begin(line, sizeof(line), true);
    report_text(&report, "feature", text->code);
    report_truth(&report, "supported", supported);
    report_text(&report, "description", text->feature);
    if (!supported) {
        report_text(&report, "effect", text->effect);
        report_text(&report, "remedy", text->remedy);
    }
    report_end(&report);
    fputs(line, stdout);
}

static void print_spool(const struct settings *settings, bool json)
{
    struct spool_plan plan = spool_plan_make(settings);
    char effect[256];
    snprintf(effect, sizeof(effect), SPOOL_IN_RAM_EFFECT "; its cap is %s", units_size(plan.cap_bytes).text);
    if (plan.cap_bytes)
        print_feature(&(struct limitation_text){"durable_spool", "a state folder that is not on a tmpfs",
                                                effect, SPOOL_IN_RAM_REMEDY},
                      !plan.in_ram, json);
}

/* Few ARM64 boxes have it and many cannot, so a run does not warn of it. x86's PMUs always use an NMI. */
static void print_pmu_nmi(bool json)
{
    static const struct limitation_text text = {
        "pmu_nmi", "a PMU whose interrupt is an NMI",
        "`cycles` cannot see interrupt handlers or other code that runs with interrupts off, whose time goes "
        "to the code that turns them on again",
        "With a GICv3 and Linux 5.10 or later, build with CONFIG_ARM64_PSEUDO_NMI and boot with "
        "irqchip.gicv3_pseudo_nmi=1"};
    struct utsname names;
    if (uname(&names) == 0 && strcmp(names.machine, "aarch64") == 0)
        print_feature(&text, pseudo_nmi_serves_pmu(), json);
}

int command_check(int argc, char **argv)
{
    struct settings settings;
    bool json = false;
    int status;
    struct counter_plan counters;
    if (!options_read(&settings, JSON_EXTRA, &json, usage, argc, argv, &status) ||
        !preflight_run(&settings, &counters, NULL, &status))
        return status;

    settings.identity = identity_read();
    struct perf_setup setup;
    struct limitations limitations = {0};
    struct error error;
    sampler_probe(&settings, &limitations);
    FOR_EACH_SOURCE (&(struct source_states){0}, row, probe)
        row->source->probe(&limitations);
    bool samples = samples_probe(&settings, &counters, &setup, &limitations, &error) == 0;
    print_feature(&(struct limitation_text){"perf_events", "sampling the whole box", "the agent cannot run",
                                            error.text},
                  samples, json);
    for (int i = 0; i < LACKS_TABLE_ROOM; i++) {
        bool needs_perf = i == LACKS_PMU || i == LACKS_KSYMBOL_RECORDS || i == LACKS_CGROUP_SAMPLES;
        if (samples || !needs_perf) /* what was not tried is not reported */
            print_feature(&limitation_texts[i], !limitations_has(limitations, i), json);
    }
    if (samples && !limitations_has(limitations, LACKS_PMU))
        print_pmu_nmi(json);
    print_spool(&settings, json);
    return samples ? EXIT_SUCCESS : EXIT_FAILURE;
}
