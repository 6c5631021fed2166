/* One batch's audit events, in the order in which they came. */
#pragma once

#include "agent/attribute/attributed.h"
#include "common/arena.h"

struct event_log {
    struct audit_event *events;
    uint32_t count;
    uint32_t capacity;
    char *text;
    size_t text_used;
    size_t text_capacity;
};

void event_log_init(struct event_log *log, struct arena *arena);
void event_log_clear(struct event_log *log);

/* Copies the event. False if the log is full; an empty log has room for any event. */
bool event_log_add(struct event_log *log, const struct audit_event *event);
