/* One binary's branches, as the input of a compiler or an optimiser: AutoFDO's text, or BOLT's pre-aggregated
 * profile. */
#pragma once

#include "collector/export/binary_layout.h"
#include "collector/model/branches.h"

struct feedback_target {
    const char *module; /* as the user named it */
    const struct binary_layout *layout;
    bool for_bolt;
};

/* Fails with -EINVAL unless the sums are of exactly one build. */
int feedback_write(struct buffer *out, const struct branch_sums *sums, const struct feedback_target *target,
                   struct error *error);
