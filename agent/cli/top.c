#include "agent/top/top.h"
#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/preflight.h"
#include "agent/linux/code_parts.h"
#include "agent/linux/rights.h"
#include "common/text.h"

static const char usage[] =
    "Usage: perfmote top [FLAGS OF run]\n\n"
    "Shows the hottest functions, processes, cgroups and BPF programs, and any --event or --metric, every\n"
    "--interval (2s). q quits. Nothing is sent or stored, so the flags for that have no effect.";

int command_top(int argc, char **argv)
{
    struct settings settings;
    struct budget budget;
    struct counter_plan counters;
    int status;
    if (!options_read(&settings, NO_EXTRAS, NULL, usage, argc, argv, &status))
        return status;
    bool has_interval = false; /* the config file's is meant for batches */
    for (int i = 0; i < argc; i++)
        has_interval |= text_after(argv[i], "--interval") != NULL;
    if (!has_interval)
        settings.interval_ns = 2 * NS_PER_S;
    /* It shows only where each sample was, and counts only for the box. */
    struct counter_request *request = &settings.counters;
    settings.collector = (struct url){0};
    settings.unwind = UNWIND_FRAME_POINTERS;
    settings.bpf_code = request->by_cgroup = request->branches = false;
    settings.output[0] = request->also_sampled[0] = request->programs[0] = request->sample_metric[0] =
        request->branch_filter[0] = request->branch_events[0] = '\0';
    rights_adjust(true);
    if (!preflight_run(&settings, &counters, &budget, &status))
        return status;

    code_parts_set_aside(budget.unused_code & ~CODE_TOP);
    return top_run(&settings, &budget);
}
