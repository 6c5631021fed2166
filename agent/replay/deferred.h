/* Joins samples to their deferred user call chains. From Linux 6.19, perf may have the kernel put a cookie in
 * a sample in place of its user frames, and write those once for each stay in the kernel, as the thread
 * leaves. Samples wait here until then. */
#pragma once

#include "agent/pipeline/decode/record.h"
#include "common/heap.h"
#include "common/lru.h"

/* A sample that still has its cookie never got its chain. */
struct deferred_sink {
    void (*take)(void *context, const struct record *sample);
    void *context;
};

struct deferred {
    struct deferred_sink sink;
    struct lru stays; /* by thread */
    struct heap samples;
    struct recent_chain *recent;
    uint64_t unjoined; /* samples */
    bool overflowed;
};

/* `bytes` is for the samples that wait. */
void deferred_init(struct deferred *deferred, struct arena *arena, size_t bytes, struct deferred_sink sink);

/* For a sample that has a cookie. Its counters must have been turned into its period. */
void deferred_take_sample(struct deferred *deferred, const struct record *sample);
void deferred_take_chain(struct deferred *deferred, const struct record *chain);

/* These hand on the samples of one thread, or of all, whether their chains have come or not. */
void deferred_end_wait(struct deferred *deferred, uint32_t tid);
void deferred_finish(struct deferred *deferred);
