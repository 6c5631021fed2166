/* The running totals by which every sample and event is delivered, pending, or dropped for a named reason. */
#pragma once

#include "agent/courier/drops.h"
#include "agent/linux/limitations.h"
#include "agent/pipeline/unwind/truncation.h"

struct books {
    struct limitations limitations;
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
    uint64_t last_order;
    uint64_t spool_bytes;
    uint64_t spool_damaged;
    uint64_t spool_evicted;
    struct drops earlier_samples_dropped; /* of those that earlier runs spooled */
    struct drops earlier_events_dropped;
};
