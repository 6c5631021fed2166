/* Where measurements go: to the courier, to `top`'s view, or to a replay's hand-over. A sink takes what it
 * has a use for, and leaves the other functions NULL. What it is given lasts until it returns. */
#pragma once

#include "agent/pipeline/aggregate/books.h"
#include "agent/pipeline/aggregate/event_log.h"
#include "agent/pipeline/aggregate/profile.h"

#define SINK_CALL(sink, function, ...) ((sink)->function ? (sink)->function((sink), ##__VA_ARGS__) : (void)0)

struct sealer;

struct time_span {
    int64_t start_ns;
    int64_t end_ns;
};

typedef void part_visitor(void *context, const WireBatch *part);

/* One interval's readings of counters, which may take several batches. */
struct reading_interval {
    struct time_span span;
    /* Visits what each of those must start with. */
    void (*describe)(const struct reading_interval *interval, part_visitor *visit, void *context);
};

struct sink {
    /* Enters the sink's own part in the books. It comes before any measurement. */
    void (*settle)(struct sink *sink, struct books *books);
    /* `series` is a Batch with series and figures alone, or NULL. */
    void (*take_profile)(struct sink *sink, const struct profile *profile, struct time_span span,
                         const WireBatch *series);
    void (*take_branches)(struct sink *sink, const struct profile *profile, struct time_span span);
    void (*take_events)(struct sink *sink, const struct event_log *log, int64_t end_ns);
    /* NULL ends the interval. */
    void (*take_reading)(struct sink *sink, const struct reading_interval *interval,
                         const WireBatch *reading);
    /* For a table that goes unasked; NULL if there is no room for it now. One of a storm must not get ahead
     * of the courier. */
    struct sealer *(*admit_table)(struct sink *sink, bool in_storm);

    /* For a session. Before it sleeps, `work` may do a step of its own, and set a deadline of 0 if there is
     * more. */
    void (*work)(struct sink *sink, int64_t *deadline_ns);
    /* Every few seconds after a round, and before each interval ends. */
    void (*tend)(struct sink *sink, int64_t now_ns);
    void (*end_interval)(struct sink *sink, struct time_span span);
};
