/* The parent process of a run. It starts the sampler and the courier, passes signals on, and starts a new
 * courier if one dies. The run ends when the sampler does. */
#pragma once

#include "agent/sampler/budget.h"

/* Returns an exit status. */
int supervisor_run(const struct settings *settings, const struct budget *budget);
