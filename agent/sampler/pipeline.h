/* The path of a record: attribute, aggregate, encode. It keeps the books on the way. */
#pragma once

#include "agent/aggregate/lost_time.h"
#include "agent/attribute/attributor.h"
#include "agent/encode/encoder.h"

struct pipeline_capacity {
    struct attributor_capacity attributor;
    struct row_cache_capacity unwinding;
    uint32_t rows;
    uint32_t cpus;         /* one past the highest number; 0 for a capture, whose losses are only counted */
    uint32_t reads;        /* in each sample */
    uint32_t branches;     /* edges and runs; with 0, branch stacks are not looked at */
    uint32_t branch_slots; /* events that are logged with each branch */
    size_t batch_bytes;
};

/* What each stage takes from the arena. */
struct pipeline_bytes {
    size_t attribution;
    size_t unwinding;
    size_t aggregation;
    size_t encoding;
};

struct pipeline_hooks {
    struct look_ahead look_ahead;
    /* Called before a profile is sealed: the owner brings its part of the books up to date. */
    void (*before_seal)(void *context, struct books *books, const struct profile *profile);
    void *context;
};

/* If it is set, it gets the samples, and the profile does not. */
struct sample_viewer {
    void (*take)(void *context, const struct attributed_sample *sample);
    void *context;
};

struct pipeline {
    struct attributor attributor;
    struct profile profile;
    struct event_log events;
    struct encoder encoder;
    struct books books;
    struct pipeline_hooks hooks;
    struct sample_viewer viewer;
    struct attributed_sample *sample;
    struct recent_samples *recent; /* for each CPU */
    uint32_t cpus;
    uint64_t profiles_sealed;
    int64_t profile_start_ns;
};

struct pipeline_bytes pipeline_init(struct pipeline *pipeline, struct arena *arena,
                                    const struct pipeline_capacity *capacity, struct pipeline_hooks hooks);

/* A record_handler. A table that fills is sealed early, so nothing is dropped here. */
void pipeline_take(void *pipeline, const struct record *record);

/* An event_sink, for events that attribution does not find itself. */
void pipeline_take_event(void *context, const struct audit_event *event);

/* Seals what has gathered, up to now_ns. */
void pipeline_seal(struct pipeline *pipeline, int64_t now_ns);
void pipeline_close(struct pipeline *pipeline, int64_t now_ns);

/* Brings the books up to date, and returns how many samples the kernel has taken. */
uint64_t pipeline_balance(struct pipeline *pipeline);
