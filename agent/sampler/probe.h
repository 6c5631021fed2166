/* Finds what this box can do for these settings. `run` and `check` both ask here. */
#pragma once

#include "agent/settings.h"

/* Fails if the box cannot be sampled at all. The limitations that could be found are filled in either way. */
int probe_box(const struct settings *settings, const struct counter_plan *plan, struct perf_setup *setup,
              struct limitations *limitations, struct error *error);
