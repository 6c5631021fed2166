/* Hands a capture's records on in the order of their times.
 *
 * perf copies one CPU's ring after another, so a file is a series of stretches that are each in order. They
 * are found by a scan, and merged by reading them again; no record is kept in memory. A round's end promises
 * that no later record is older than those before the round, which is what lets the merge follow the scan. */
#pragma once

#include "agent/replay/inflater.h"
#include "agent/replay/perf_file.h"

struct sorter_sink {
    /* The event is NULL for perf's own records, which come in no order, and for a sample of no
     * known event. */
    void (*take)(void *context, const struct captured_event *event, struct perf_event_header header,
                 const uint8_t *bytes);
    /* Called every so often, with about how much of the data has been handed on. An error ends
     * the reading. */
    int (*tick)(void *context, uint64_t done_bytes, struct error *error);
    void *context;
};

enum sorter_end {
    SORTER_WHOLE,
    SORTER_TRUNCATED,
    SORTER_DAMAGED,
};

/* The file itself, or the scratch file that holds what has been inflated. */
struct order_source {
    int fd;
    struct window window;
    uint64_t at;
    uint64_t end;
};

struct sorter {
    const struct perf_file *file;
    struct sorter_sink sink;
    struct error *error;
    int result;
    struct order_source plain;
    struct order_source inflated;
    struct inflater inflater;

    struct stretch *stretches; /* in the order of the file */
    uint16_t *heap;
    uint32_t count;
    uint8_t *pool; /* their windows */
    size_t pool_bytes;
    bool open;           /* the last may grow */
    uint64_t stretch_ns; /* its latest time */
    uint64_t latest_ns;
    uint64_t sideband_ns; /* the same of the records that are no samples */
    uint64_t round_ns;    /* latest_ns at the last round's end */
    uint64_t forced_ns;   /* up to which records were handed on without a round's promise */
    uint64_t pending_bytes;
    uint64_t merged_at_bytes; /* pending_bytes after the last merge */
    uint64_t unticked_bytes;

    enum sorter_end end; /* plain.at is where */
    uint64_t late;       /* records that came too late for their place */
};

/* The pool's size changes the speed, and nothing else. */
void sorter_init(struct sorter *sorter, struct arena *arena, const struct perf_file *file, size_t pool_bytes);

/* Fails if a file cannot be read or written, or as the sink does. A truncated or damaged capture is no
 * failure: all that is whole has been handed on, and `end` tells. */
int sorter_run(struct sorter *sorter, struct sorter_sink sink, struct error *error);
