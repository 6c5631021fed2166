/* Reads what a roster selects, for the whole fleet in one pass. Time and samples are taken from the same
 * rows, so a load is always a weight over the time in which that very weight was sampled. */
#pragma once

#include "collector/model/series.h"
#include "collector/store/roster.h"

/* A batch, or a part of a roll-up. */
struct scanned_batch {
    const struct run *run;
    const WireBatch *body;
    int64_t end_ns;
    bool time_uncertain;
};

/* A sum of the samples of any number of runs, or a part of one. Frames have no names yet. */
struct scanned_profile {
    const WireProfile *wire;
    uint32_t device; /* 0 unless the scan is by device */
    int64_t step_ns; /* when its batches ended, rounded down to the step; 0 without one */
};

/* Any visitor may be NULL, and what it is given lasts until it returns. Each is called in the roster's order,
 * and then once more in that order for gauges. A scan gives batches or profiles, and not both. */
struct scan {
    enum batch_class class;
    int64_t step_ns; /* the time and the samples of each step stay apart */
    bool by_device;
    bool no_user_stacks;
    bool no_pids;     /* they may be left out, so that the processes of one name sum up */
    bool finest;      /* no roll-up stands in for batches that are still there */
    bool no_profiles; /* `batch` needs none, and decoding one is most of what a batch costs */
    void (*span)(void *context, const struct span *span);
    void (*batch)(void *context, const struct scanned_batch *batch);
    void (*profile)(void *context, const struct scanned_profile *profile);
    void *context;
};

struct scanned {
    struct extent extent; /* of those of a certain time, if there are any */
    int64_t until_ns;     /* a range that ends here has all of those, and not the next batch of the latest */
    int64_t grain_ns; /* the length of the longest roll-up that stood in for batches that are gone, or 0 */
};

struct scanned scan_roster(const struct roster *roster, const struct scan *scan);
