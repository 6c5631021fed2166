/* One binary's branches, as the input of a compiler or an optimiser: AutoFDO's text, or BOLT's pre-aggregated
 * profile. */
#pragma once

#include "collector/query/branch_sums.h"

/* In the request's format. Fails with -EINVAL unless the sums are of exactly one build. */
int feedback_write(struct buffer *out, const struct branch_sums *sums, struct error *error);
