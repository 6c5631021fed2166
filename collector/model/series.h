/* Weights and covered time, summed for each event, and if need be for each step or device. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/load.h"

/* What some batches of one run cover of one stream. Like the samples, it is not clipped to a range. */
struct span {
    struct stream stream;
    uint32_t run; /* numbers that a scan gives, in rising order */
    uint32_t device;
    int64_t step_ns; /* the start of the step in which the batches end; 0 without steps */
    struct extent extent;
    bool time_uncertain;
    struct covered covered;
};

enum layer {
    LAYER_USER,
    LAYER_KERNEL,
    LAYER_SOFTIRQ,
    LAYER_IRQ,
    LAYERS,
};

/* The key of a point. */
struct series_place {
    int64_t step_ns;
    uint32_t device; /* 0 unless the series is by device */
    uint32_t event;  /* a number in `events` */
};

struct series_point {
    struct extent extent;
    struct covered covered;
    int64_t main_ns; /* of that, the time for which it was a run's main event */
    bool time_uncertain;
    uint32_t devices;
    uint32_t last_device;
    uint64_t samples;
    uint64_t weights[LAYERS];
};

/* Zero-initialised but for `by_device`, it is empty. */
struct series {
    bool by_device;
    struct dictionary events;
    struct dictionary points;
};

void series_free(struct series *series);

/* Makes it if need be. */
struct series_point *series_at(struct series *series, int64_t step_ns, uint32_t device, const char *event);

/* Takes any span, and keeps those of samples. */
void series_add_span(struct series *series, const struct span *span);

/* Of a series without steps. It is all zeros if the event was not sampled. */
struct series_point series_find(const struct series *series, uint32_t device, const char *event);

/* One point for each event. The caller frees it. */
struct series series_by_event(const struct series *series);

uint64_t series_point_weight(const struct series_point *point);

/* Weights of different events cannot be added, so an answer is of one: that which was a main event longest,
 * and then that which was sampled longest. These take series without steps. */

/* Whether `a` is to be shown before `b`. */
bool event_outranks(const char *a, const struct series_point *a_time, const char *b,
                    const struct series_point *b_time);

/* "" if nothing was sampled. One that `other` has too is preferred; that may be NULL. */
const char *series_main_event(const struct series *series, const struct series *other);

struct main_event {
    const char *name; /* NULL if the device was not sampled */
    const struct series_point *point;
};

/* For each device of a series that is by device. `wanted` may be NULL. The caller frees them. */
struct main_event *series_main_events(const struct series *series, uint32_t device_count, const char *wanted);
