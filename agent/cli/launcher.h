/* `perfmote run -- COMMAND`. This process stands in for the command: it passes signals on, and ends as that
 * does. The command and the agent are its children, so neither inherits anything of the other's. */
#pragma once

#include "agent/config/settings.h"

/* `sample` runs in the agent's process, and gives its exit status. Returns the command's. */
int launcher_run(struct settings *settings, int (*sample)(struct settings *settings, void *context),
                 void *context);
