#include "agent/pipeline/encode/totals.h"

struct wire_drops {
    WireDrop drops[DROP_REASONS];
    WireDrop *pointers[DROP_REASONS];
};

_Static_assert((int)TRUNCATIONS <= (int)DROP_REASONS, "one kind of list holds either");

static size_t list_reasons(struct wire_drops *list, const uint64_t *counts, const char *const *names,
                           int reasons)
{
    size_t count = 0;
    for (int reason = 0; reason < reasons; reason++) {
        if (!counts[reason])
            continue;
        WireDrop *drop = list->pointers[count] = &list->drops[count];
        *drop = (WireDrop)WIRE_INIT(DROP);
        drop->reason = wire_text(names[reason]);
        drop->count = counts[reason];
        drop->sealed = names == drop_reason_names && drop_is_sealed(reason);
        count++;
    }
    return count;
}

static size_t list_drops(struct wire_drops *list, const struct drops *drops)
{
    return list_reasons(list, drops->count, drop_reason_names, DROP_REASONS);
}

/* Takes the room for the list, so that a run with one stream does not pay for it in stack. */
static __attribute__((noinline)) void append_with_streams(struct sealer *sealer,
                                                          const struct batch_totals *totals, WireBatch *part)
{
    WireStreamTotals streams[WIRE_STREAMS_MAX];
    WireStreamTotals *pointers[WIRE_STREAMS_MAX];
    struct wire_drops drops[WIRE_STREAMS_MAX];
    for (uint32_t i = 0; i < totals->stream_count; i++) {
        const struct sample_stream *stream = &totals->streams[i];
        WireStreamTotals *wire = pointers[i] = &streams[i];
        *wire = (WireStreamTotals)WIRE_INIT(STREAM_TOTALS);
        wire->event = wire_text(stream->ledger ? stream->ledger : stream->event);
        wire->here = i == totals->stream ? totals->samples : 0;
        wire->sealed = totals->sealed[i] + wire->here;
        wire->n_dropped =
            list_reasons(&drops[i], stream->dropped, drop_reason_names, COUNT_OF(stream->dropped));
        wire->dropped = drops[i].pointers;
    }
    part->health->n_streams = totals->stream_count;
    part->health->streams = pointers;
    sealer->header.has_streams = true;
    sealer_append(sealer, &part->base);
}

void totals_append(struct sealer *sealer, const struct batch_totals *totals)
{
    const struct books *books = totals->books;
    const uint64_t *sealed = sealer->totals;
    struct wire_drops sample_drops;
    struct wire_drops event_drops;
    WireHealth health = WIRE_INIT(HEALTH);
    health.samples_seen =
        sealed[BATCH_MEASUREMENTS] + totals->samples + drops_sum(&books->samples_dropped, false);
    health.n_samples_dropped = list_drops(&sample_drops, &books->samples_dropped);
    health.samples_dropped = sample_drops.pointers;
    health.events_seen = sealed[BATCH_EVENTS] + drops_sum(&books->events_dropped, false);
    health.n_events_dropped = list_drops(&event_drops, &books->events_dropped);
    health.events_dropped = event_drops.pointers;
    health.sideband_lost = books->sideband_lost;
    health.throttles = books->throttles;
    health.samples_unattributed = books->samples_unattributed;
    struct wire_drops truncated;
    health.n_stacks_truncated =
        list_reasons(&truncated, books->stacks_truncated, truncation_names, TRUNCATIONS);
    health.stacks_truncated = truncated.pointers;
    health.memory_budget_bytes = books->memory_budget_bytes;
    health.memory_peak_bytes = books->memory_peak_bytes;
    health.cpu_ns = books->cpu_ns;
    struct wire_drops earlier_samples;
    struct wire_drops earlier_events;
    health.spool_bytes = books->spool_bytes;
    health.spool_damaged = books->spool_damaged;
    health.spool_evicted = books->spool_evicted;
    health.n_earlier_samples_dropped = list_drops(&earlier_samples, &books->earlier_samples_dropped);
    health.earlier_samples_dropped = earlier_samples.pointers;
    health.n_earlier_events_dropped = list_drops(&earlier_events, &books->earlier_events_dropped);
    health.earlier_events_dropped = earlier_events.pointers;
    health.n_batches_sealed = BATCH_CLASSES;
    health.batches_sealed = sealer->sequences;
    health.rate_divisor = books->rate_divisor > 1 ? books->rate_divisor : 0;
    health.rate_lowered_ns = books->rate_lowered_ns;
    health.sideband_rationed_ns = books->sideband_rationed_ns;

    WireBatch part = WIRE_INIT(BATCH);
    part.health = &health;
    if (totals->stream_count)
        append_with_streams(sealer, totals, &part);
    else
        sealer_append(sealer, &part.base);
}
