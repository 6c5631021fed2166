/* Finds what this box can do for these settings. `run`, `check` and `plan` all ask here. */
#pragma once

#include "agent/sampler/settings.h"

/* Fails if the box cannot be sampled at all. The limitations that could be found are filled in either way. */
int probe_box(const struct settings *settings, struct perf_setup *setup, struct limitations *limitations,
              struct error *error);
