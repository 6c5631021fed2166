#include "agent/pipeline/aggregate/event_log.h"

/* Small enough that a full log fits the smallest batch even if it does not compress. */
enum {
    EVENTS = 256,
    TEXT_BYTES = 12 * 1024,
};

void event_log_init(struct event_log *log, struct arena *arena)
{
    *log = (struct event_log){.capacity = EVENTS, .text_capacity = TEXT_BYTES};
    log->events = ARENA_ARRAY(arena, struct logged_event, EVENTS);
    log->text = arena_take(arena, TEXT_BYTES);
}

void event_log_clear(struct event_log *log)
{
    log->count = 0;
    log->text_used = 0;
}

bool event_log_add(struct event_log *log, const struct audit_event *event)
{
    WireCgroupEvent cgroup = WIRE_INIT(CGROUP_EVENT);
    cgroup.id = event->id;
    cgroup.path = wire_text(event->subject ? "" : event->path);
    WireEvent subject = event->subject ? *event->subject : (WireEvent)WIRE_INIT(EVENT);
    subject.cgroup = event->subject ? NULL : &cgroup;
    size_t size = protobuf_c_message_get_packed_size(&subject.base);
    if (log->count == log->capacity || size > log->text_capacity - log->text_used)
        return false;
    uint8_t *place = log->text + log->text_used;
    /* The library's other way to pack would take 6K more of the agent. */
    ProtobufCBufferSimple room = {{protobuf_c_buffer_simple_append}, size, .data = place};
    log->text_used += protobuf_c_message_pack_to_buffer(&subject.base, &room.base);
    log->events[log->count++] =
        (struct logged_event){event->kind, event->time_ns, event->window_ns, wire_bytes(place, size)};
    return true;
}
