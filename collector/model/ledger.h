/* Reconciles the running totals of one run with what is stored of it, for the part that a query selects.
 *
 * What was sealed and is not stored is missing, in the time when it was sealed. For measurements that is the
 * hole between two stored batches. The other classes come at odd times, so their holes are placed by the
 * measurements' totals, which count them too; and by their own neighbours only where no such totals are
 * stored. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/health.h"

enum segment_state {
    SEGMENT_STORED,
    SEGMENT_MISSING,
    SEGMENT_EXPIRED,
};

/* Consecutive batches of one class, which are alike in their state and in being selected or not. */
struct segment {
    enum segment_state state;
    bool selected;
    int64_t first; /* sequence numbers */
    int64_t last;
    int64_t items;
    int64_t items_total; /* up to and including the last */
    int64_t bytes;
    struct extent extent;
};

/* Zero-initialised, it is empty. Each class's segments are in the order of the sequence, with no number left
 * out between them. Measurements may start at any segment before what is selected; the others start at 0.
 * What follows a hole of measurements is as short a segment as there can be. */
struct ledger {
    struct buffer segments[BATCH_CLASSES];

    /* While it is being reconciled. */
    size_t previous; /* the segment of measurements whose totals these are, plus 1; 0 at the start */
    struct totals totals;
    int64_t missing[FLOWS];
    struct reasons known_drops[FLOWS]; /* sealed ones, before anything went missing */
};

void ledger_free(struct ledger *ledger);

/* Of the selected segments. If it is not set, the run has nothing in the selection. */
struct extent ledger_extent(const struct ledger *ledger);

/* Whether a class other than measurements has a hole.  */
bool ledger_has_other_holes(const struct ledger *ledger);

/* Whether reconciling needs the totals of the last batch in that segment of measurements. `other_holes` is
 * what the function above gives. */
bool ledger_needs_totals(const struct ledger *ledger, size_t segment, bool other_holes);

/* Takes those, in order, and then owns them. */
void ledger_enter(struct ledger *ledger, size_t segment, struct totals totals, struct health *sum);

/* After the last. */
void ledger_close(struct ledger *ledger, struct health *sum);
