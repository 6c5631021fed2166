/* The parent process of a run. It starts the sampler and the courier, each with no more privilege than it
 * needs, passes signals on, and starts a new courier if one dies. The run ends when the sampler does. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/session/budget.h"

/* What makes batches. It runs in a child, with SIGTERM, SIGINT and SIGUSR1 blocked, and returns an exit
 * status. */
struct producer {
    int (*run)(void *context, int socket, const struct ledger *ledger);
    void *context;
};

/* Returns an exit status. SIGHUP has it read the arguments, and the files that they name, again. */
int supervisor_run(struct settings *settings, const struct budget *budget, int argc, char **argv);

/* The same with another producer in the sampler's place, which is not confined. There is no state folder, and
 * SIGHUP does nothing. Of the budget, only the sizes of the queue and of a batch are used. */
int supervisor_run_with(const struct settings *settings, const struct budget *budget,
                        struct producer producer);
