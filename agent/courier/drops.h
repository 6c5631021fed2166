/* Why a sample or an event was dropped. */
#pragma once

#include "common/base.h"

enum drop_reason {
    DROP_KERNEL_RING_FULL,
    DROP_MALFORMED_RECORD,
    DROP_CGROUP_TABLE_FULL,
    /* From here on, the items had been sealed into a batch. */
    DROP_COURIER_BUSY,
    DROP_QUEUE_FULL,
    DROP_COLLECTOR_REFUSED,
    DROP_COURIER_RESTART,
    DROP_SPOOL_FULL,
    DROP_SPOOL_DAMAGED,
    DROP_REASONS,
};

extern const char *const drop_reason_names[DROP_REASONS];

struct drops {
    uint64_t count[DROP_REASONS];
};

static inline bool drop_is_sealed(enum drop_reason reason)
{
    return reason >= DROP_COURIER_BUSY;
}

/* Of the drops that happened after sealing, or of those before. */
uint64_t drops_sum(const struct drops *drops, bool sealed);
