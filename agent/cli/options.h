/* The flags of `run`, which are also the config file's keys, and how they become settings. */
#pragma once

#include "agent/sampler/settings.h"
#include "common/flags.h"

extern const struct flag run_flags[];

/* Reads the command line and the config file that it names, and fills in the defaults. `json` is NULL for a
 * command without --json. Returns as flags_parse does. */
bool options_read(struct settings *settings, bool *json, const char *usage, int argc, char **argv,
                  int *status);
