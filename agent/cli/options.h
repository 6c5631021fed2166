/* The flags of `run`, which are also the config file's keys, and how they become settings. */
#pragma once

#include "agent/sampler/settings.h"
#include "common/flags.h"

/* The flags that a command has beyond those of `run`. */
enum option_extras {
    NO_EXTRAS,
    JSON_EXTRA,
    JSON_AND_PLAN_EXTRAS,
};

/* Reads the command line and the config file that it names, and fills in the defaults. Returns as flags_parse
 * does. */
bool options_read(struct settings *settings, enum option_extras extras, bool *json, const char *usage,
                  int argc, char **argv, int *status);
