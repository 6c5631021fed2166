/* The agent's flags, and how each one's value is read. */
#pragma once

#include "agent/config/settings.h"
#include "common/flags.h"

/* These two fill a struct settings, and the third a bool. */
extern const struct flag run_flags[];
extern const struct flag plan_flags[];
extern const struct flag json_flags[];

struct label *labels_find(struct labels *labels, const char *key);
