#include "agent/sources/bpf/attachments.h"

void attachments_init(struct attachments *attachments, struct arena *arena, uint32_t capacity,
                      const struct registry *registry, struct event_sink events)
{
    *attachments = (struct attachments){registry, events, ARENA_ARRAY(arena, struct attachment, capacity),
                                        .capacity = capacity};
}

static void report(const struct attachments *attachments, uint8_t kind, const struct attachment *attachment)
{
    WireBpfEvent event = registry_describe(attachments->registry, attachment->program);
    event.interface = wire_text(attachment->interface);
    event.hook = wire_text(attachment->hook);
    event.preexisting = attachments->preexisting;
    attachments->events.emit(attachments->events.context,
                             &(struct audit_event){.kind = kind,
                                                   .time_ns = attachments->time_ns,
                                                   .window_ns = attachments->window_ns,
                                                   .subject = WIRE_SUBJECT(bpf, &event)});
}

static void detach(struct attachments *attachments, struct attachment *attachment)
{
    report(attachments, WIRE_EVENT(BPF_DETACH), attachment);
    *attachment = attachments->at[--attachments->count];
}

void attachments_note(struct attachments *attachments, const struct attachment *found)
{
    for (struct attachment *known = attachments->at; known < attachments->at + attachments->count; known++) {
        if (known->ifindex != found->ifindex || known->hook != found->hook || known->place != found->place)
            continue;
        if (known->program == found->program) {
            *known = *found; /* the interface may have been renamed */
            known->seen = true;
            return;
        }
        detach(attachments, known);
        break;
    }
    attachments->overflowed |= found->program && attachments->count == attachments->capacity;
    if (!found->program || attachments->count == attachments->capacity)
        return;
    attachments->at[attachments->count] = *found;
    attachments->at[attachments->count++].seen = true;
    report(attachments, WIRE_EVENT(BPF_ATTACH), found);
}

void attachments_end(struct attachments *attachments, uint32_t ifindex, uint32_t program)
{
    for (uint32_t i = attachments->count; i-- > 0;)
        if (attachments->at[i].ifindex == ifindex || attachments->at[i].program == program)
            detach(attachments, &attachments->at[i]);
}

void attachments_begin_sweep(struct attachments *attachments)
{
    for (uint32_t i = 0; i < attachments->count; i++)
        attachments->at[i].seen = false;
}

void attachments_end_sweep(struct attachments *attachments)
{
    for (uint32_t i = attachments->count; i-- > 0;)
        if (!attachments->at[i].seen)
            detach(attachments, &attachments->at[i]);
}
