/* `perfmote top`: a session whose sink is the screen. */
#pragma once

#include "agent/session/budget.h"

/* Returns an exit status. */
int top_run(const struct settings *settings, const struct budget *budget);
