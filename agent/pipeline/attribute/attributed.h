/* What attribution gives to the next stage: samples and events with no address or id left in them that
 * only this box could explain. Pointers are valid until the next record. */
#pragma once

#include "agent/pipeline/unwind/frames.h"

struct attributed_sample {
    const char *comm;
    const char *cgroup;
    unsigned cpu;
    uint64_t period;
    struct frames kernel;
    struct frames user;
    const uint64_t *reads;
    const char *process; /* NULL if it is named as the thread is */
    uint32_t pid;
    uint8_t wait;  /* a WIRE_STATE */
    bool is_young; /* that process was born a moment ago */
};

struct audit_event {
    uint8_t kind; /* a WIRE_EVENT */
    int64_t time_ns;
    int64_t window_ns;
    uint64_t id; /* of a cgroup */
    const char *path;
    const WireEvent *subject; /* with only the field of its kind; NULL for a cgroup's event */
};

struct event_sink {
    void (*emit)(void *context, const struct audit_event *event);
    void *context;
};
