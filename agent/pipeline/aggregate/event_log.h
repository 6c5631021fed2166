/* One batch's audit events, in the order in which they came. */
#pragma once

#include "agent/pipeline/attribute/attributed.h"
#include "common/arena.h"

struct logged_event {
    uint8_t kind;
    int64_t time_ns;
    int64_t window_ns;
    WireBytes subject; /* a packed Event, with only the field of its kind */
};

struct event_log {
    struct logged_event *events;
    uint32_t count;
    uint32_t capacity;
    uint8_t *text;
    size_t text_used;
    size_t text_capacity;
};

void event_log_init(struct event_log *log, struct arena *arena);
void event_log_clear(struct event_log *log);

/* Copies the event. False if the log is full; an empty log has room for any event. */
bool event_log_add(struct event_log *log, const struct audit_event *event);
