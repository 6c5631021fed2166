/* Takes a capture's records in order, and gives them to the pipeline as a ring of the agent's own would have
 * had them. It seals by the capture's clock. */
#pragma once

#include "agent/replay/deferred.h"
#include "agent/replay/programs.h"
#include "agent/replay/sample_memo.h"

enum {
    RECORD_TYPES = 96 /* the last stands for all that are higher */
};

struct feed {
    const struct perf_file *file;
    struct pipeline *pipeline;
    struct captured_programs programs;
    const struct written_tables *written; /* the owner sets these two */
    struct sealer *sealer;
    struct capture_clock clock;
    int64_t interval_ns;
    int64_t seal_ns;     /* 0 until a record has had a time */
    struct lru readings; /* each counter's last value, where samples read counters */
    struct remembered_sample *memo;
    struct deferred deferred;
    bool overflowed;
    uint64_t ring_lost;
    uint64_t ring_lost_at_end;
    uint64_t pmu_lost;
    uint64_t skipped[RECORD_TYPES];
    uint64_t chain[RECORD_FRAMES_MAX];
};

/* `scale` multiplies the room for threads that have counters of their own, and for samples that wait. */
void feed_init(struct feed *feed, struct arena *arena, const struct perf_file *file,
               struct pipeline *pipeline, int64_t interval_ns, uint32_t scale);

/* A sorter_sink's `take`. */
void feed_take(struct feed *feed, const struct captured_event *event, struct perf_event_header header,
               const uint8_t *bytes);

/* Seals what is left. */
void feed_finish(struct feed *feed);
