/* The flags of `run`, which are also the config file's keys, and how they become settings. */
#pragma once

#include "agent/config/settings.h"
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

/* The same for `replay`: the flags that say where batches go and whose they are, its own, and one file. It
 * learns nothing of this box, and leaves the device "" if none is given. */
bool options_read_replay(struct settings *settings, struct flag_set own, const char **file, const char *usage,
                         int argc, char **argv, int *status);

/* Logs an error, and is false, if batches would have nowhere to go. */
bool options_check_destination(const struct settings *settings);

/* Names the keys that differ, and that only a restart can change. */
void options_list_fixed_changes(const struct settings *running, const struct settings *fresh, char *list,
                                size_t capacity);
