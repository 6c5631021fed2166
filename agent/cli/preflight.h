/* Makes the plans that settings call for, and tells the user what stands in their way. */
#pragma once

#include "agent/session/budget.h"

/* Plans the counters, and the budget unless that is NULL. Returns true to go on; otherwise it has logged the
 * mistake, with its line if it is in the config file, and the program should end with *status. */
bool preflight_run(const struct settings *settings, struct counter_plan *counters, struct budget *budget,
                   int *status);
