/* One event that is sampled, with its own part of the books. */
#pragma once

#include "agent/courier/drops.h"
#include "agent/linux/perf_record.h"
#include "common/wire.h"

/* The events that are logged with each branch, in slot order. */
struct logged_events {
    const char *names[BRANCH_SLOTS_MAX];
    uint32_t count;
};

/* The counters that each sample reads, and the metric that they make. */
struct sample_reads {
    WireBytes names[SAMPLE_READS_MAX];
    WireMetric metric;
};

struct sample_stream {
    const char *event;
    const struct sample_reads *reads; /* or NULL */
    struct logged_events logged;
    /* It is known to be sampled all the time, so an interval without a sample is reported too. A capture does
     * not say when each of its events was on. */
    bool continuous;
    const char *ledger; /* its name in the totals, if its event may change; or NULL */
    uint64_t kept;      /* samples */
    uint64_t dropped[DROP_MALFORMED_RECORD + 1];
    uint64_t lost_ns; /* in the profile in hand: see lost_time.h */
};
