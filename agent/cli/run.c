#include <stdlib.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/cli/supervisor.h"
#include "common/log.h"

static const char usage[] = "Usage: perfmote run (--collector URL | --output FILE) [FLAGS]\n\n"
                            "Samples until SIGTERM, SIGINT or --duration, then delivers what is left.";

int command_run(int argc, char **argv)
{
    struct settings settings;
    struct budget budget;
    struct error error;
    int status;
    if (!options_read(&settings, NULL, usage, argc, argv, &status))
        return status;
    if (!settings.collector.host[0] && !settings.output[0]) {
        log_error("batches need somewhere to go: give --collector URL or --output FILE");
        return EXIT_USAGE;
    }
    if (budget_plan(&budget, &settings, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_USAGE;
    }
    return supervisor_run(&settings, &budget);
}
