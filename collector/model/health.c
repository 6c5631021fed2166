#include "collector/model/health.h"

#include "collector/base/box_text.h"
#include "collector/model/coverage.h"

#define COUNT_MAX (UINT64_C(1) << 48)
#define TALLY_MAX (UINT64_C(1) << 62)

enum {
    REASONS_MAX = 64 /* in a list, and bytes in each */
};

void reasons_add(struct reasons *reasons, const char *reason, int64_t count)
{
    if (count <= 0)
        return;
    reasons->counts.value_size = sizeof(int64_t);
    int64_t *sum = dictionary_entry_text(&reasons->counts, reason);
    *sum = capped_sum(*sum, count);
}

int64_t reasons_count(const struct reasons *reasons, const char *reason)
{
    const int64_t *count = dictionary_find(&reasons->counts, reason, strlen(reason) + 1);
    return count ? *count : 0;
}

int64_t reasons_add_growth(struct reasons *sum, const struct reasons *now, const struct reasons *before,
                           int64_t most)
{
    int64_t added = 0;
    for (uint32_t i = 0; i < dictionary_count(&now->counts); i++) {
        const char *reason = dictionary_key(&now->counts, i);
        int64_t growth = LESSER(reasons_count(now, reason) - reasons_count(before, reason), most - added);
        reasons_add(sum, reason, growth);
        added += GREATER(growth, 0);
    }
    return added;
}

void health_free(struct health *health)
{
    for (size_t i = 0; i < FLOWS; i++) {
        dictionary_free(&health->flows[i].why.counts);
        dictionary_free(&health->flows[i].earlier.counts);
    }
    for (uint32_t i = 0; i < dictionary_count(&health->streams); i++)
        dictionary_free(&((struct stream_flow *)dictionary_value(&health->streams, i))->why.counts);
    dictionary_free(&health->streams);
    dictionary_free(&health->stacks_truncated.counts);
    *health = (struct health){0};
}

int64_t flow_seen(const struct flow *flow)
{
    return capped_sum(flow->stored, flow->dropped);
}

struct stream_flow *health_stream(struct health *health, const char *event)
{
    health->streams.value_size = sizeof(struct stream_flow);
    return dictionary_entry_text(&health->streams, event);
}

/* A run that samples one event does not name it in its totals, so its drops go with any that is a main one.
 */
int64_t health_dropped_of(const struct health *health, const char *event)
{
    const struct stream_flow *own = dictionary_find(&health->streams, event, strlen(event) + 1);
    if (own && !own->is_main)
        return own->dropped;
    int64_t dropped = health->flows[BATCH_MEASUREMENTS].dropped;
    for (uint32_t i = 0; i < dictionary_count(&health->streams); i++) {
        const struct stream_flow *other = dictionary_value(&health->streams, i);
        dropped -= other == own ? 0 : LESSER(other->dropped, dropped);
    }
    return dropped;
}

void health_explain_gaps(struct health *health)
{
    for (struct flow *flow = health->flows; flow < health->flows + FLOWS; flow++) {
        flow->unexplained -=
            reasons_add_growth(&flow->why, &flow->earlier, &(struct reasons){0}, flow->unexplained);
        reasons_add(&flow->why, "batch_missing", flow->unexplained);
        flow->unexplained = 0;
    }
}

bool health_has_losses(const struct health *health)
{
    return health->flows[BATCH_MEASUREMENTS].dropped || health->flows[BATCH_EVENTS].dropped ||
           health->batches_missing || health->runs_unclean;
}

void reasons_add_all(struct reasons *sum, const struct reasons *more)
{
    reasons_add_growth(sum, more, &(struct reasons){0}, INT64_MAX);
}

/* A replay measures no memory. */
void gauges_add(struct gauges *sum, const struct gauges *later)
{
    if (later->memory_budget_bytes)
        sum->memory_budget_bytes = later->memory_budget_bytes;
    sum->memory_peak_bytes = GREATER(sum->memory_peak_bytes, later->memory_peak_bytes);
    if (later->rate_divisor) {
        sum->rate_divisor = later->rate_divisor;
        sum->spool_bytes = later->spool_bytes;
    }
    sum->measures_cpu |= later->measures_cpu;
}

void health_add(struct health *sum, const struct health *later)
{
    for (size_t i = 0; i < FLOWS; i++) {
        struct flow *flow = &sum->flows[i];
        const struct flow *more = &later->flows[i];
        flow->stored = capped_sum(flow->stored, more->stored);
        flow->dropped = capped_sum(flow->dropped, more->dropped);
        flow->unexplained = capped_sum(flow->unexplained, more->unexplained);
        reasons_add_all(&flow->why, &more->why);
        reasons_add_all(&flow->earlier, &more->earlier);
    }
    for (uint32_t i = 0; i < dictionary_count(&later->streams); i++) {
        struct stream_flow *flow = health_stream(sum, dictionary_key(&later->streams, i));
        const struct stream_flow *more = dictionary_value(&later->streams, i);
        flow->stored = capped_sum(flow->stored, more->stored);
        flow->dropped = capped_sum(flow->dropped, more->dropped);
        flow->is_main |= more->is_main;
        reasons_add_all(&flow->why, &more->why);
    }
    reasons_add_all(&sum->stacks_truncated, &later->stacks_truncated);
    for (size_t i = 0; i < TALLIES; i++)
        sum->tallies[i] = capped_sum(sum->tallies[i], later->tallies[i]);
    gauges_add(&sum->gauges, &later->gauges);
    sum->batches = capped_sum(sum->batches, later->batches);
    sum->batches_missing = capped_sum(sum->batches_missing, later->batches_missing);
    sum->bytes += later->bytes;
    sum->symbol_bytes += later->symbol_bytes;
    sum->runs += later->runs;
    sum->runs_live += later->runs_live;
    sum->runs_unclean += later->runs_unclean;
    sum->runs_silent += later->runs_silent;
}

/* Ingest does not bound every list. */
static struct reasons read_reasons(WireDrop *const *list, size_t count,
                                   bool (*is_wanted)(const WireDrop *drop))
{
    struct reasons reasons = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < LESSER(count, REASONS_MAX); i++) {
        WireBytes name = wire_bytes(list[i]->reason.data, LESSER(list[i]->reason.len, REASONS_MAX));
        if (!is_wanted || is_wanted(list[i]))
            reasons_add(&reasons, box_text(&text, name), (int64_t)LESSER(list[i]->count, COUNT_MAX));
    }
    buffer_free(&text);
    return reasons;
}

static bool was_sealed(const WireDrop *drop)
{
    return drop->sealed;
}

static bool was_not_sealed(const WireDrop *drop)
{
    return !drop->sealed;
}

static void read_flow(struct totals *totals, enum batch_class class, uint64_t seen, WireDrop *const *drops,
                      size_t count)
{
    totals->sealed_drops[class] = read_reasons(drops, count, was_sealed);
    totals->unsealed_drops[class] = read_reasons(drops, count, was_not_sealed);
    totals->seen[class] = totals->sealed[class] = (int64_t)seen;
    for (size_t i = 0; i < count; i++)
        totals->sealed[class] -= drops[i]->sealed ? 0 : (int64_t)drops[i]->count;
}

static void read_streams(struct dictionary *streams, const WireHealth *wire)
{
    struct buffer text = {0};
    streams->value_size = sizeof(struct stream_totals);
    for (size_t i = 0; i < wire->n_streams; i++) {
        const WireStreamTotals *stream = wire->streams[i];
        struct stream_totals *totals = dictionary_entry_text(streams, box_text(&text, stream->event));
        dictionary_free(&totals->drops.counts); /* if it is listed twice */
        *totals = (struct stream_totals){(int64_t)stream->sealed, (int64_t)stream->here,
                                         read_reasons(stream->dropped, stream->n_dropped, NULL)};
    }
    buffer_free(&text);
}

struct totals totals_read(const WireHealth *wire)
{
    struct totals totals = {
        .earlier_drops = {read_reasons(wire->earlier_samples_dropped, wire->n_earlier_samples_dropped, NULL),
                          read_reasons(wire->earlier_events_dropped, wire->n_earlier_events_dropped, NULL)},
        .stacks_truncated = read_reasons(wire->stacks_truncated, wire->n_stacks_truncated, NULL),
        .gauges = {.memory_budget_bytes = (int64_t)wire->memory_budget_bytes,
                   .memory_peak_bytes = (int64_t)wire->memory_peak_bytes,
                   .rate_divisor = GREATER(wire->rate_divisor, 1),
                   .spool_bytes = (int64_t)LESSER(wire->spool_bytes, COUNT_MAX),
                   .measures_cpu = wire->cpu_ns},
    };
    const uint64_t tallies[TALLIES] = {
        [TALLY_UNATTRIBUTED] = wire->samples_unattributed,
        [TALLY_SIDEBAND_LOST] = wire->sideband_lost,
        [TALLY_THROTTLES] = wire->throttles,
        [TALLY_CPU_NS] = wire->cpu_ns,
        [TALLY_RATE_LOWERED_NS] = wire->rate_lowered_ns,
        [TALLY_SIDEBAND_RATIONED_NS] = wire->sideband_rationed_ns,
        [TALLY_SPOOL_DAMAGED] = wire->spool_damaged,
        [TALLY_SPOOL_EVICTED] = wire->spool_evicted,
    };
    for (size_t i = 0; i < TALLIES; i++)
        totals.tallies[i] = (int64_t)LESSER(tallies[i], TALLY_MAX);
    for (size_t i = 0; i < LESSER(wire->n_batches_sealed, BATCH_CLASSES); i++)
        totals.batches_sealed[i] = (int64_t)LESSER(wire->batches_sealed[i], COUNT_MAX);
    read_flow(&totals, BATCH_MEASUREMENTS, wire->samples_seen, wire->samples_dropped,
              wire->n_samples_dropped);
    read_flow(&totals, BATCH_EVENTS, wire->events_seen, wire->events_dropped, wire->n_events_dropped);
    read_streams(&totals.streams, wire);
    return totals;
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < FLOWS; i++) {
        dictionary_free(&totals->unsealed_drops[i].counts);
        dictionary_free(&totals->sealed_drops[i].counts);
        dictionary_free(&totals->earlier_drops[i].counts);
    }
    for (uint32_t i = 0; i < dictionary_count(&totals->streams); i++)
        dictionary_free(&((struct stream_totals *)dictionary_value(&totals->streams, i))->drops.counts);
    dictionary_free(&totals->streams);
    dictionary_free(&totals->stacks_truncated.counts);
    *totals = (struct totals){0};
}
