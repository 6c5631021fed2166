#include "agent/encode/events.h"

void events_append(struct sealer *sealer, const struct logged_event *event, int64_t end_ns)
{
    WireEvent wire = WIRE_INIT(EVENT);
    wire.kind = event->kind;
    wire.age_ns = (uint64_t)GREATER(end_ns - event->time_ns, 0);
    wire.window_ns = (uint64_t)event->window_ns;
    sealer_open_field(sealer, "events", protobuf_c_message_get_packed_size(&wire.base) + event->subject.len);
    sealer_append(sealer, &wire.base);
    sealer->sink.append(&sealer->sink, event->subject.len, event->subject.data);
}
