/* What a box has seen, stored and dropped in some time, and what its agent cost. */
#pragma once

#include "collector/base/dictionary.h"
#include "common/batch.h"
#include "common/wire.h"

/* A count for each reason. Zero-initialised, it is empty. */
struct reasons {
    struct dictionary counts;
};

/* Leaves out a count that is not above 0. */
void reasons_add(struct reasons *reasons, const char *reason, int64_t count);
void reasons_add_all(struct reasons *sum, const struct reasons *more);
int64_t reasons_count(const struct reasons *reasons, const char *reason);

/* Adds by how much each reason has grown since `before`, as far as `most` reaches, and returns the sum. */
int64_t reasons_add_growth(struct reasons *sum, const struct reasons *now, const struct reasons *before,
                           int64_t most);

/* Samples and audit events are counted alike. These are the classes of their batches. */
enum {
    FLOWS = BATCH_EVENTS + 1
};

struct flow {
    int64_t stored;
    int64_t dropped;
    int64_t unexplained;    /* of those: sealed and not stored, with no reason given */
    struct reasons why;     /* the rest */
    struct reasons earlier; /* what the spools of earlier runs have lost; no part of the above */
};

/* One event's part of the samples, in the runs that sample several. */
struct stream_flow {
    int64_t stored;
    int64_t dropped;
    struct reasons why; /* a box does not know whose samples a batch held, so all that went with one are
                           "batch_missing" */
    bool is_main;       /* in any of those runs */
};

/* Running totals that need no reconciling. */
enum tally {
    TALLY_UNATTRIBUTED,
    TALLY_SIDEBAND_LOST,
    TALLY_THROTTLES,
    TALLY_CPU_NS,
    TALLY_RATE_LOWERED_NS,
    TALLY_SIDEBAND_RATIONED_NS,
    TALLY_SPOOL_DAMAGED,
    TALLY_SPOOL_EVICTED,
    TALLIES,
};

/* 0 is for what was not measured. */
struct gauges {
    int64_t memory_budget_bytes;
    int64_t memory_peak_bytes;
    int64_t rate_divisor;
    int64_t spool_bytes;
    bool measures_cpu;
};

void gauges_add(struct gauges *sum, const struct gauges *later);

/* Zero-initialised, it is empty. */
struct health {
    struct flow flows[FLOWS];
    struct dictionary streams; /* by event: a struct stream_flow */
    struct reasons stacks_truncated;
    int64_t tallies[TALLIES];
    struct gauges gauges; /* the latest, but for the highest peak */
    int64_t batches;
    int64_t batches_missing;
    int64_t bytes;
    int64_t symbol_bytes;
    int64_t runs;
    int64_t runs_live;
    int64_t runs_unclean;
    int64_t
        runs_silent; /* of the unclean: those that no later run follows, and that may only be out of reach */
};

void health_free(struct health *health);

int64_t flow_seen(const struct flow *flow);

/* Makes it if need be. */
struct stream_flow *health_stream(struct health *health, const char *event);

/* Of the samples that were dropped, those that are of the event, or may be. */
int64_t health_dropped_of(const struct health *health, const char *event);

/* After a device's last run. A run cannot know what became of its spool, so later ones give the reasons. */
void health_explain_gaps(struct health *health);

bool health_has_losses(const struct health *health);

void health_add(struct health *sum, const struct health *later);

struct stream_totals {
    int64_t sealed;
    int64_t here; /* of those, in the batch or roll-up itself */
    struct reasons drops;
};

/* A batch's running totals. Zero-initialised, they are those at the start of a run. */
struct totals {
    int64_t seen[FLOWS]; /* items */
    int64_t sealed[FLOWS];
    struct reasons unsealed_drops[FLOWS];
    struct reasons sealed_drops[FLOWS];
    struct reasons earlier_drops[FLOWS];
    struct reasons stacks_truncated;
    struct dictionary streams; /* by event, the main one first: a struct stream_totals */
    int64_t batches_sealed[BATCH_CLASSES];
    int64_t tallies[TALLIES];
    struct gauges gauges;
};

/* The caller frees them. */
struct totals totals_read(const WireHealth *wire);
void totals_free(struct totals *totals);
