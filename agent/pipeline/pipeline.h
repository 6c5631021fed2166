/* The path of a record: attribute, aggregate, and hand to the sink. It keeps the books on the way. */
#pragma once

#include "agent/pipeline/aggregate/lost_time.h"
#include "agent/pipeline/attribute/attributor.h"
#include "agent/pipeline/sink.h"

/* The profile's latest samples, by which it can be cut at a time that has passed. */
struct sample_log {
    struct logged_sample {
        uint32_t time_ms;
        uint32_t weight;
        uint16_t row;
    } * samples;
    uint32_t capacity; /* it has no room until it is given some */
    uint32_t count;
};

struct aggregate_capacity {
    uint32_t rows;
    uint32_t streams;
    uint32_t cpus;         /* one past the highest number; 0 for a capture, whose losses are only counted */
    uint32_t reads;        /* in each sample */
    uint32_t branches;     /* edges and runs; with 0, branch stacks are not looked at */
    uint32_t branch_slots; /* events that are logged with each branch */
};

struct pipeline {
    struct attributor attributor; /* the owner gives it its room */
    struct profile profile;
    struct sample_log log;
    struct event_log events;
    struct books books;
    struct sink *sink;
    struct attributed_sample *sample;
    struct recent_samples *recent; /* for each stream, and then each CPU */
    uint64_t *repeats;             /* spares explaining the same sample again: a hash of it, above its row */
    uint32_t repeat_count;
    uint32_t cpus;
    uint64_t profiles_sealed;
    int64_t profile_start_ns;
};

void pipeline_init(struct pipeline *pipeline, struct arena *arena, struct aggregate_capacity capacity,
                   struct sink *sink);

/* A table that fills is sealed early, so nothing is dropped here. */
void pipeline_take(struct pipeline *pipeline, const struct record *record);

/* Another sample for a row of the profile in hand. */
void pipeline_take_again(struct pipeline *pipeline, uint32_t row, uint64_t weight, int64_t time_ns);

/* What the main event has counted beyond its samples, as one sample more. */
void pipeline_take_unsampled(struct pipeline *pipeline, uint64_t weight, int64_t time_ns);

/* Hands over the samples from before a time, or from before the nearest that it can, which it returns. Their
 * rows stay valid. */
int64_t pipeline_split(struct pipeline *pipeline, int64_t time_ns, int64_t now_ns);

/* For an event_sink. */
void pipeline_take_event(void *context, const struct audit_event *event);

/* Hands over what has gathered, up to now_ns. `series` is as a sink takes it. */
void pipeline_seal(struct pipeline *pipeline, int64_t now_ns, const WireBatch *series);

void pipeline_seal_events(struct pipeline *pipeline, int64_t now_ns);

/* Brings the books up to date. */
void pipeline_balance(struct pipeline *pipeline);
