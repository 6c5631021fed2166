/* How large a spool the settings come to, which depends on what the state folder is kept on. */
#pragma once

#include "agent/config/settings.h"

#define SPOOL_BYTES_LEAST (32 * KIB)
#define SPOOL_IN_RAM_BYTES MIB

struct spool_plan {
    uint64_t cap_bytes; /* 0 if there is to be no spool */
    bool in_ram;
};

/* It makes nothing, and the folder need not exist yet. */
struct spool_plan spool_plan_make(const struct settings *settings);

/* What a spool in RAM means and what to do about it, for `plan`, `check` and the log. */
#define SPOOL_IN_RAM_EFFECT                                                                                  \
    "the spool is RAM: it comes on top of --memory, and a reboot or a power cut empties it"
#define SPOOL_IN_RAM_REMEDY "Give --state-dir a folder on flash"
