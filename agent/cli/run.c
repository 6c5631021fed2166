#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/preflight.h"
#include "agent/cli/supervisor.h"
#include "agent/linux/code_parts.h"
#include "common/log.h"

static const char usage[] = "Usage: perfmote run (--collector URL | --output FILE) [FLAGS]\n\n"
                            "Samples until SIGTERM, SIGINT or --duration, then delivers what is left.";

int command_run(int argc, char **argv)
{
    struct settings settings;
    struct budget budget;
    struct counter_plan counters;
    int status;
    if (!options_read(&settings, NO_EXTRAS, NULL, usage, argc, argv, &status))
        return status;
    if (settings.syslog)
        log_use_syslog();
    if (!options_check_destination(&settings))
        return EXIT_USAGE;
    settings.identity = identity_read();
    if (!preflight_run(&settings, &counters, &budget, &status))
        return status;
    code_parts_set_aside(budget.unused_code);
    return supervisor_run(&settings, &budget, argc, argv);
}
