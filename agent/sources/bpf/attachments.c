#include "agent/sources/bpf/attachments.h"

void attachments_init(struct attachments *attachments, struct arena *arena, uint32_t capacity,
                      const struct registry *registry, struct event_sink events)
{
    *attachments = (struct attachments){registry, events, ARENA_ARRAY(arena, struct attachment, capacity),
                                        .capacity = capacity};
}

static void report(const struct attachments *attachments, uint8_t kind, const struct attachment *attachment,
                   int64_t time_ns, int64_t window_ns)
{
    WireBpfEvent event = registry_describe(attachments->registry, attachment->program);
    event.interface = wire_text(attachment->interface);
    event.hook = wire_text(attachment->hook);
    event.preexisting = attachments->preexisting;
    attachments->events.emit(
        attachments->events.context,
        &(struct audit_event){
            .kind = kind, .time_ns = time_ns, .window_ns = window_ns, .subject = WIRE_SUBJECT(bpf, &event)});
}

static void pay(const struct attachments *attachments, struct attachment *attachment)
{
    if (attachment->owed)
        report(attachments, WIRE_EVENT(BPF_ATTACH), attachment, attachments->owed_to_ns,
               attachments->owed_to_ns - attachments->owed_from_ns);
    attachment->owed = false;
}

void attachments_report_owed(struct attachments *attachments)
{
    for (uint32_t i = 0; i < attachments->count; i++)
        pay(attachments, &attachments->at[i]);
    attachments->owed_to_ns = 0;
}

static void attach(struct attachments *attachments, const struct attachment *found)
{
    struct attachment *added = &attachments->at[attachments->count++];
    *added = *found;
    added->seen = true;
    added->owed = !attachments->preexisting && !registry_find(attachments->registry, found->program);
    if (!added->owed) {
        report(attachments, WIRE_EVENT(BPF_ATTACH), added, attachments->time_ns, attachments->window_ns);
        return;
    }
    int64_t from_ns = attachments->time_ns - attachments->window_ns;
    attachments->owed_from_ns =
        attachments->owed_to_ns ? LESSER(attachments->owed_from_ns, from_ns) : from_ns;
    attachments->owed_to_ns = attachments->time_ns;
}

static void detach(struct attachments *attachments, struct attachment *attachment)
{
    pay(attachments, attachment);
    report(attachments, WIRE_EVENT(BPF_DETACH), attachment, attachments->time_ns, attachments->window_ns);
    *attachment = attachments->at[--attachments->count];
}

void attachments_note(struct attachments *attachments, const struct attachment *found)
{
    for (struct attachment *known = attachments->at; known < attachments->at + attachments->count; known++) {
        if (known->ifindex != found->ifindex || known->hook != found->hook || known->place != found->place)
            continue;
        if (known->program == found->program) {
            memcpy(known->interface, found->interface,
                   sizeof(known->interface)); /* it may have been renamed */
            known->seen = true;
            return;
        }
        detach(attachments, known);
        break;
    }
    attachments->overflowed |= found->program && attachments->count == attachments->capacity;
    if (found->program && attachments->count < attachments->capacity)
        attach(attachments, found);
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
