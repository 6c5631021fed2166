#include "agent/aggregate/event_log.h"

/* Small enough that a full log fits the smallest batch even if it does not compress. */
enum {
    EVENTS = 256,
    TEXT_BYTES = 12 * 1024,
};

void event_log_init(struct event_log *log, struct arena *arena)
{
    *log = (struct event_log){.capacity = EVENTS, .text_capacity = TEXT_BYTES};
    log->events = ARENA_ARRAY(arena, struct audit_event, EVENTS);
    log->text = arena_take(arena, TEXT_BYTES);
}

void event_log_clear(struct event_log *log)
{
    log->count = 0;
    log->text_used = 0;
}

bool event_log_add(struct event_log *log, const struct audit_event *event)
{
    size_t size = strlen(event->path) + 1;
    if (log->count == log->capacity || size > log->text_capacity - log->text_used)
        return false;
    log->events[log->count] = *event;
    log->events[log->count++].path = memcpy(log->text + log->text_used, event->path, size);
    log->text_used += size;
    return true;
}
