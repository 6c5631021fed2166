/* The loop of `perfmote top`: one process, which captures as the sampler does and draws in place
 * of sending. */
#pragma once

#include "agent/sampler/budget.h"

/* Returns an exit status. */
int top_run(const struct settings *settings, const struct budget *budget);
