#include "collector/decode/validate_bpf.h"

#include <math.h>

#include "collector/decode/validate.h"

static bool event_is_sound(const WireBpfEvent *event)
{
    size_t names = event->name.len | event->comm.len | event->interface.len | event->hook.len;
    return names <= NAME_MAX_BYTES && event->tag.len <= WIRE_TAG_BYTES &&
           event->table.len <= WIRE_BUILD_ID_MAX && event->cgroup.len <= TEXT_MAX &&
           event->loaded_ago_ns >> 60 == 0;
}

static bool reading_is_sound(const WireReading *reading)
{
    for (size_t i = 0; i < reading->n_overheads; i++)
        if (!isfinite(reading->overheads[i]) || reading->overheads[i] > 0x1p48)
            return false;
    return reading->runs >> 48 == 0 && reading->n_overheads <= reading->n_values;
}

static bool part_is_sound(const WireProgramPart *part)
{
    const WireProgramIdentity *identity = part->identity;
    return (!identity || ((identity->name.len | identity->arch.len) <= NAME_MAX_BYTES &&
                          identity->tag.len <= WIRE_TAG_BYTES)) &&
           (!part->function || part->function->name.len <= NAME_MAX_BYTES) &&
           (!part->text || part->text->text.len <= TEXT_MAX);
}

const char *validate_bpf(const WireBatch *body)
{
    for (size_t i = 0; i < body->n_events; i++)
        if (body->events[i]->bpf && !event_is_sound(body->events[i]->bpf))
            return "a BPF event has a text that is too long, or a time that cannot be true";
    for (size_t i = 0; i < body->n_readings; i++)
        if (!reading_is_sound(body->readings[i]))
            return "a reading's runs or overheads cannot be true";
    for (size_t i = 0; i < body->n_program; i++)
        if (!part_is_sound(body->program[i]))
            return "a BPF program's table has a text that is too long";
    return NULL;
}
