/* Covered time: for how long a stream, such as a sampled event, was measured. A weight divided by it is a
 * load.
 *
 * It is summed from the lengths of intervals, which the box has measured. The dates that batches are given
 * play no part, so neither a clock that steps nor a slow request changes it. */
#pragma once

#include "collector/base/dictionary.h"
#include "common/wire.h"

/* Clocks that are read apart, and dates that are given apart, may disagree by this much. */
#define COVERAGE_JITTER_NS (2 * NS_PER_S)

/* Stores keep these values. */
enum stream_kind {
    STREAM_SAMPLES = 's',       /* one for each event */
    STREAM_EXTRA_SAMPLES = 'x', /* of an event that a run samples beside its main one */
    STREAM_COUNTERS = 'c',
    /* Time that is every other stream's of its run. A capture's batches leave out an event that has no
     * sample, and what was stored in format 1 may not tell streams apart. */
    STREAM_EVERY = 'e',
};

struct stream {
    enum stream_kind kind;
    const char *name;
};

struct covered {
    int64_t ns;
    int64_t
        lost_ns; /* summed over CPUs: time in which samples were lost, so that its weight is an estimate */
};

/* For times and counts, of which a box may state any. It stops at the largest. */
static inline int64_t capped_sum(int64_t a, int64_t b)
{
    return a + LESSER(b, INT64_MAX - a);
}

void covered_add(struct covered *sum, struct covered more);

/* A span that ends when the box's clocks read this. */
struct interval {
    int64_t span_ns;
    int64_t uptime_ns;
    int64_t wall_ns;
};

/* What consecutive batches of one run cover, stream by stream. Zero-initialised, it is empty. */
struct coverage {
    struct dictionary streams;
    struct buffer key;
};

void coverage_free(struct coverage *coverage);

/* These three take batches in the order of their sequence. Neighbours may stand for the same time, as the
 * parts of an interval that was too large for one batch do, and it then counts once. */
void coverage_add_batch(struct coverage *coverage, const WireBatch *body);
/* With an empty interval, it only notes that the run has the stream. */
void coverage_add_interval(struct coverage *coverage, struct stream stream, struct interval interval);
/* Returns false unless coverage_encode wrote the bytes. */
bool coverage_add_encoded(struct coverage *coverage, WireBytes encoded);

/* Whether what coverage_encode wrote has the stream whose weights are a level. */
bool coverage_has_gauge(WireBytes encoded);

/* Appends it, in a form that stores keep. */
void coverage_encode(const struct coverage *coverage, struct buffer *out);

/* Streams are numbered from 0. They keep their numbers when the time is forgotten. */
static inline uint32_t coverage_count(const struct coverage *coverage)
{
    return dictionary_count(&coverage->streams);
}

struct stream coverage_stream(const struct coverage *coverage, uint32_t number);
struct covered coverage_time(const struct coverage *coverage, uint32_t number);
void coverage_forget_time(struct coverage *coverage);

/* From the start of the first of some batches to the end of the last. Zero-initialised, it holds none. */
struct extent {
    bool is_set;
    int64_t start_ns;
    int64_t end_ns;
};

struct extent extent_between(int64_t start_ns, int64_t end_ns);
void extent_add(struct extent *sum, struct extent more);

static inline int64_t time_floor(int64_t time_ns, int64_t unit_ns)
{
    return unit_ns ? time_ns / unit_ns * unit_ns : 0;
}
