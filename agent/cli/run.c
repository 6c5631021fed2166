#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/launcher.h"
#include "agent/cli/options.h"
#include "agent/cli/preflight.h"
#include "agent/cli/supervisor.h"
#include "agent/linux/code_parts.h"
#include "agent/linux/perf_event.h"
#include "common/log.h"

static const char usage[] =
    "Usage: perfmote run (--collector URL | --output FILE) [FLAGS]\n"
    "       perfmote run [FLAGS] -- COMMAND...\n\n"
    "Samples the box until SIGTERM, SIGINT or --duration; or one command and its descendants.";

struct arguments {
    int count;
    char **words;
};

static int sample(struct settings *settings, void *context)
{
    const struct arguments *arguments = context;
    struct budget budget;
    struct counter_plan counters;
    int status;
    settings->identity = identity_read();
    if (settings->command.pid)
        perf_narrow_to(settings->command.pid);
    if (!preflight_run(settings, &counters, &budget, &status))
        return status;
    code_parts_set_aside(budget.unused_code);
    return supervisor_run(settings, &budget, arguments->count, arguments->words);
}

int command_run(int argc, char **argv)
{
    struct settings settings;
    struct arguments arguments = {argc, argv};
    int status;
    if (!options_read(&settings, NO_EXTRAS, NULL, usage, argc, argv, &status))
        return status;
    if (settings.syslog)
        log_use_syslog();
    if (settings.command.words)
        return launcher_run(&settings, sample, &arguments);
    return options_check_destination(&settings) ? sample(&settings, &arguments) : EXIT_USAGE;
}
