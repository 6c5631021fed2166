/* Feeds a perf.data file through the pipeline of a live run. Its batches depend on the file and on the flags
 * that they state, and on nothing else: not on this machine, the time, or the size of the budget. Only stack
 * copies are unwound with the files that are here, and files without a build id are those below --symfs. */
#pragma once

#include "agent/config/settings.h"
#include "agent/pipeline/encode/encoder.h"
#include "agent/replay/feed.h"
#include "agent/replay/recorded_box.h"
#include "agent/replay/sorter.h"

struct replay_request {
    const struct perf_file *file;
    const struct settings *settings;
    const char *root; /* as local_names has it */
    uint32_t scale;   /* of the tables that attribution needs */
};

struct replay_hooks {
    struct batch_outlet outlet;
    /* As a sorter_sink's; it has the outlet's context. */
    int (*tick)(void *context, uint64_t done_bytes, struct error *error);
};

struct replay {
    struct encoder encoder; /* first, as its sink is */
    const struct replay_request *request;
    struct replay_hooks hooks;
    struct files files;
    struct recorded_box box;
    struct pipeline pipeline;
    struct sorter sorter;
    struct feed feed;
    struct local_names names;
};

enum {
    REPLAY_BATCH_BYTES = 64 * 1024,
    REPLAY_SCALE_MAX = 500,
};

void replay_init(struct replay *replay, struct arena *arena, const struct replay_request *request);

/* If it fails, it has sealed only batches that a whole replay seals too. */
int replay_run(struct replay *replay, struct replay_hooks hooks, struct error *error);
