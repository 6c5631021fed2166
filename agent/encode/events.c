#include "agent/encode/events.h"

void events_append(struct sealer *sealer, const struct audit_event *event, int64_t end_ns)
{
    WireCgroupEvent cgroup = WIRE_INIT(CGROUP_EVENT);
    cgroup.id = event->id;
    cgroup.path = wire_text(event->path);
    WireEvent wire = WIRE_INIT(EVENT);
    wire.kind = event->kind;
    wire.age_ns = (uint64_t)GREATER(end_ns - event->time_ns, 0);
    wire.window_ns = (uint64_t)event->window_ns;
    wire.cgroup = &cgroup;
    WireBatch part = WIRE_INIT(BATCH);
    part.n_events = 1;
    part.events = (WireEvent *[]){&wire};
    sealer_append(sealer, &part.base);
}
