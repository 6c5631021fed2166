#include "agent/encode/encoder.h"

#include "agent/encode/events.h"

void encoder_init(struct encoder *encoder, struct arena *arena, const struct profile *profile,
                  size_t batch_bytes)
{
    encoder->events = (struct event_describer){0};
    sealer_init(&encoder->sealer, arena, batch_bytes);
    profile_columns_init(&encoder->columns, arena, profile);
}

static void append_device(struct encoder *encoder)
{
    const struct device_facts *facts = &encoder->device;
    WireLabel labels[LABELS_MAX];
    WireLabel *label_pointers[LABELS_MAX];
    WireBytes limitations[LIMITATIONS];
    WireDevice device = WIRE_INIT(DEVICE);
    device.arch = wire_text(facts->arch);
    device.kernel = wire_text(facts->kernel);
    device.agent_version = wire_text(PERFMOTE_VERSION);
    device.name_chosen = facts->name_chosen;
    device.serial_id = facts->identity.serial;
    device.network_id = facts->identity.network;
    device.labels = label_pointers;
    device.limitations = limitations;
    for (size_t i = 0; i < facts->labels->count; i++) {
        labels[i] = (WireLabel)WIRE_INIT(LABEL);
        labels[i].key = wire_text(facts->labels->at[i].key);
        labels[i].value = wire_text(facts->labels->at[i].value);
        device.labels[device.n_labels++] = &labels[i];
    }
    for (int i = 0; i < LIMITATIONS; i++)
        if (limitations_has(facts->limitations, i))
            device.limitations[device.n_limitations++] = wire_text(limitation_texts[i].code);
    WireBatch part = WIRE_INIT(BATCH);
    part.device = &device;
    sealer_append(&encoder->sealer, &part.base);
}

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

void encoder_begin_measurements(struct encoder *encoder, const struct books *books, uint32_t samples,
                                int64_t start_ns, int64_t end_ns)
{
    const uint64_t *sealed = encoder->sealer.totals;
    struct wire_drops sample_drops;
    struct wire_drops event_drops;
    WireHealth health = WIRE_INIT(HEALTH);
    health.samples_seen = sealed[BATCH_MEASUREMENTS] + samples + drops_sum(&books->samples_dropped, false);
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
    health.batches_sealed = encoder->sealer.sequences;
    health.rate_divisor = books->rate_divisor > 1 ? books->rate_divisor : 0;
    health.rate_lowered_ns = books->rate_lowered_ns;
    health.sideband_rationed_ns = books->sideband_rationed_ns;

    sealer_begin(&encoder->sealer, BATCH_MEASUREMENTS, start_ns, end_ns);
    append_device(encoder);
    WireBatch part = WIRE_INIT(BATCH);
    part.health = &health;
    sealer_append(&encoder->sealer, &part.base);
}

struct sealing {
    struct encoder *encoder;
    const struct profile *profile;
    const struct books *books;
    int64_t start_ns;
    int64_t end_ns;
    bool branches; /* in place of rows */
};

/* A slice has the share of the time that it has of the weight. A capture's batches leave time to the
 * collector. */
static struct slice_time time_of(const struct sealing *sealing, struct profile_slice slice)
{
    const struct profile *profile = sealing->profile;
    double all = 0;
    double others = 0;
    if (sealing->encoder->events.describe)
        return (struct slice_time){0};
    for (uint32_t row = 0; row < profile->rows.count; row++) {
        all += (double)profile->weights[row];
        others += row < slice.first || row >= slice.end ? (double)profile->weights[row] : 0;
    }
    double span_ns = (double)(sealing->end_ns - sealing->start_ns);
    return (struct slice_time){others > 0 ? (uint64_t)(span_ns * others / all) : 0,
                               slice.first ? 0 : profile->lost_ns};
}

/* False if it did not fit. */
static bool seal_slice(const struct sealing *sealing, struct profile_slice slice)
{
    struct encoder *encoder = sealing->encoder;
    struct column_writer writer = {&encoder->columns, &encoder->sealer, sealing->profile, NULL};
    uint32_t samples = sealing->branches ? 0 : profile_columns_samples(sealing->profile, slice);
    if (sealing->branches ? !branch_columns_count(sealing->profile, slice)
                          : !samples && encoder->events.describe)
        return true;
    encoder_begin_measurements(encoder, sealing->books, samples, sealing->start_ns, sealing->end_ns);
    if (sealing->branches)
        branch_columns_write(&writer, slice, encoder->device.sampling.event, &encoder->device.logged);
    else
        profile_columns_write(&writer, slice, &encoder->device.sampling, time_of(sealing, slice));
    return sealer_finish(&encoder->sealer, samples, 0, 0);
}

/* Items that do not fit are halved until they do. One always fits the smallest batch. */
static void seal_event(const struct sealing *sealing, uint16_t event)
{
    uint32_t count = sealing->branches ? sealing->profile->branches.keys.count : sealing->profile->rows.count;
    uint32_t step = count;
    uint32_t first = 0;
    do {
        uint32_t end = LESSER(first + step, count);
        if (seal_slice(sealing, (struct profile_slice){first, end, event}) || step <= 1)
            first = end;
        else
            step = (step + 1) / 2;
    } while (first < count);
}

/* The lowest from `least` on that the profile has, or UINT32_MAX. */
static uint32_t next_event(const struct profile *profile, uint32_t least)
{
    uint32_t next = UINT32_MAX;
    for (uint32_t task = 0; task < profile->tasks.count; task++)
        if (profile_task_event(profile, task) >= least)
            next = LESSER(next, profile_task_event(profile, task));
    return next;
}

static void seal_each_event(const struct sealing *sealing)
{
    struct encoder *encoder = sealing->encoder;
    if (!encoder->events.describe) {
        seal_event(sealing, 0);
        return;
    }
    for (uint32_t event = 0; (event = next_event(sealing->profile, event)) != UINT32_MAX; event++) {
        encoder->events.describe(encoder->events.context, (uint16_t)event, &encoder->device);
        seal_event(sealing, (uint16_t)event);
    }
}

void encoder_seal_branches(struct encoder *encoder, const struct profile *profile, const struct books *books,
                           int64_t start_ns, int64_t end_ns)
{
    seal_each_event(&(struct sealing){encoder, profile, books, start_ns, end_ns, true});
}

void encoder_seal_profile(struct encoder *encoder, const struct profile *profile, const struct books *books,
                          int64_t start_ns, int64_t end_ns)
{
    seal_each_event(&(struct sealing){encoder, profile, books, start_ns, end_ns, false});
}

void encoder_seal_closing(struct encoder *encoder, const struct books *books, int64_t end_ns)
{
    encoder_begin_measurements(encoder, books, 0, end_ns, end_ns);
    sealer_finish(&encoder->sealer, 0, BATCH_CLOSING, 0);
}

void encoder_seal_events(struct encoder *encoder, const struct event_log *log, int64_t end_ns)
{
    int64_t start_ns = end_ns;
    for (uint32_t i = 0; i < log->count; i++)
        start_ns = LESSER(start_ns, log->events[i].time_ns);
    sealer_begin(&encoder->sealer, BATCH_EVENTS, start_ns, end_ns);
    append_device(encoder);
    for (uint32_t i = 0; i < log->count; i++)
        events_append(&encoder->sealer, &log->events[i], end_ns);
    sealer_finish(&encoder->sealer, log->count, 0, 0);
}
