/* The running totals by which every sample and event is delivered, pending, or dropped for a named reason. */
#pragma once

#include "agent/unwind/truncation.h"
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

struct books {
    struct drops samples_dropped;
    struct drops events_dropped;
    uint64_t sideband_lost;
    uint64_t throttles;
    uint64_t samples_unattributed;
    uint64_t stacks_truncated[TRUNCATIONS];
    uint64_t memory_budget_bytes;
    uint64_t memory_peak_bytes;
    uint64_t cpu_ns;
    uint32_t rate_divisor; /* by which the CPU limit has lowered the sampling rate */
    uint64_t rate_lowered_ns;
    uint64_t sideband_rationed_ns;
    uint64_t spool_bytes;
    uint64_t spool_damaged;
    uint64_t spool_evicted;
    struct drops earlier_samples_dropped; /* of those that earlier runs spooled */
    struct drops earlier_events_dropped;
};

static inline bool drop_is_sealed(enum drop_reason reason)
{
    return reason >= DROP_COURIER_BUSY;
}

/* Of the drops that happened after sealing, or of those before. */
uint64_t drops_sum(const struct drops *drops, bool sealed);
