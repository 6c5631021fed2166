#include "agent/pipeline/encode/encoder.h"

#include "agent/pipeline/encode/branch_columns.h"
#include "agent/pipeline/encode/profile_columns.h"
#include "agent/pipeline/encode/totals.h"
#include "common/log.h"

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
    device.in_incident = encoder->in_incident;
    device.last_order = encoder->books->last_order;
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
        if (limitations_has(encoder->books->limitations, i))
            device.limitations[device.n_limitations++] = wire_text(limitation_texts[i].code);
    WireBatch part = WIRE_INIT(BATCH);
    part.device = &device;
    sealer_append(&encoder->sealer, &part.base);
}

/* A capture's events share one ledger, since its records do not say whose samples were lost. */
static uint32_t listed_streams(const struct profile *profile)
{
    return profile->stream_count > 1 && profile->streams->continuous ? profile->stream_count : 0;
}

void encoder_begin_measurements(struct encoder *encoder, uint16_t stream, uint32_t samples,
                                struct time_span span)
{
    const struct profile *profile = encoder->profile;
    sealer_begin(&encoder->sealer, BATCH_MEASUREMENTS, span.start_ns, span.end_ns);
    append_device(encoder);
    totals_append(&encoder->sealer,
                  &(struct batch_totals){encoder->books, profile->streams, listed_streams(profile),
                                         encoder->sealed, stream, samples});
}

struct sealing {
    struct encoder *encoder;
    struct time_span span;
    bool branches;           /* in place of rows */
    const WireBatch *series; /* until a batch has taken them */
};

/* False if it did not fit. A stream that is continuous and has no sample is sealed once, for its time. */
static bool seal_slice(struct sealing *sealing, struct profile_slice slice)
{
    struct encoder *encoder = sealing->encoder;
    const struct profile *profile = encoder->profile;
    struct column_writer writer = {&encoder->columns, &encoder->sealer, profile, NULL};
    uint32_t samples = sealing->branches ? 0 : profile_columns_samples(profile, slice);
    bool is_first = profile->streams[slice.stream].continuous && !slice.first;
    if (sealing->branches ? !branch_columns_count(profile, slice) : !samples && !is_first)
        return true;
    encoder_begin_measurements(encoder, slice.stream, samples, sealing->span);
    if (sealing->branches)
        branch_columns_write(&writer, slice);
    else
        profile_columns_write(&writer, slice, sealing->span.end_ns - sealing->span.start_ns);
    if (sealing->series) {
        encoder->sealer.header.has_streams |= sealing->series->n_series > 0;
        sealer_append(&encoder->sealer, &sealing->series->base);
    }
    if (!sealer_finish(&encoder->sealer, samples, encoder->in_incident ? BATCH_INCIDENT : 0, 0))
        return false;
    sealing->series = NULL;
    if (listed_streams(profile))
        encoder->sealed[slice.stream] += samples;
    return true;
}

/* Items that do not fit are halved until they do. One always fits the smallest batch. */
static void seal_stream(struct sealing *sealing, uint16_t stream)
{
    const struct profile *profile = sealing->encoder->profile;
    uint32_t count = sealing->branches ? profile->branches.keys.count : profile->rows.count;
    uint32_t step = count;
    uint32_t first = 0;
    do {
        uint32_t end = LESSER(first + step, count);
        if (seal_slice(sealing, (struct profile_slice){first, end, stream}) || step <= 1)
            first = end;
        else
            step = (step + 1) / 2;
    } while (first < count);
}

static void seal_streams(struct sealing sealing)
{
    const struct profile *profile = sealing.encoder->profile;
    for (uint32_t stream = 0; stream < profile->stream_count; stream++) {
        bool is_there = profile->streams[stream].continuous;
        for (uint32_t task = 0; task < profile->tasks.count && !is_there; task++)
            is_there = profile_task_stream(profile, task) == stream;
        if (is_there && (!profile->sole_stream || profile->sole_stream == stream))
            seal_stream(&sealing, (uint16_t)stream);
    }
}

static void take_profile(struct sink *sink, const struct profile *profile, struct time_span span,
                         const WireBatch *series)
{
    struct encoder *encoder = (struct encoder *)sink;
    encoder->in_incident = profile->in_incident && !profile->sole_stream;
    seal_streams((struct sealing){encoder, span, false, series});
    encoder->in_incident = false;
}

static void take_branches(struct sink *sink, const struct profile *profile, struct time_span span)
{
    if (profile->branches.keys.count)
        seal_streams((struct sealing){(struct encoder *)sink, span, true, NULL});
}

static void append_event(struct sealer *sealer, const struct logged_event *event, int64_t end_ns)
{
    WireEvent wire = WIRE_INIT(EVENT);
    wire.kind = event->kind;
    wire.age_ns = (uint64_t)GREATER(end_ns - event->time_ns, 0);
    wire.window_ns = (uint64_t)event->window_ns;
    sealer_open_field(sealer, "events", protobuf_c_message_get_packed_size(&wire.base) + event->subject.len);
    sealer_append(sealer, &wire.base);
    sealer->sink.append(&sealer->sink, event->subject.len, event->subject.data);
}

static void take_events(struct sink *sink, const struct event_log *log, int64_t end_ns)
{
    struct encoder *encoder = (struct encoder *)sink;
    int64_t start_ns = end_ns;
    for (uint32_t i = 0; i < log->count; i++)
        start_ns = LESSER(start_ns, log->events[i].time_ns);
    sealer_begin(&encoder->sealer, BATCH_EVENTS, start_ns, end_ns);
    append_device(encoder);
    for (uint32_t i = 0; i < log->count; i++)
        append_event(&encoder->sealer, &log->events[i], end_ns);
    sealer_finish(&encoder->sealer, log->count, 0, 0);
}

static void append_part(void *sealer, const WireBatch *part)
{
    sealer_append(sealer, &part->base);
}

static void take_reading(struct sink *sink, const struct reading_interval *interval, const WireBatch *reading)
{
    struct encoder *encoder = (struct encoder *)sink;
    size_t size = reading ? protobuf_c_message_get_packed_size(&reading->base) : SIZE_MAX;
    if (size >= encoder->room) {
        if (encoder->room && !sealer_finish(&encoder->sealer, 0, 0, 0))
            log_warning(
                "counter readings did not fit a batch, and are lost. Raise --memory, or count fewer events");
        encoder->room = 0;
        if (!reading)
            return;
        encoder_begin_measurements(encoder, 0, 0, interval->span);
        interval->describe(interval, append_part, &encoder->sealer);
        encoder->room = encoder->sealer.capacity / 2; /* so that it fits even if it does not compress */
    }
    sealer_append(&encoder->sealer, &reading->base);
    encoder->room -= size;
}

void encoder_init(struct encoder *encoder, struct arena *arena, const struct profile *profile,
                  const struct books *books, size_t batch_bytes)
{
    *encoder = (struct encoder){
        .sink = {.take_profile = take_profile,
                 .take_branches = take_branches,
                 .take_events = take_events,
                 .take_reading = take_reading},
        .books = books,
        .profile = profile,
    };
    sealer_init(&encoder->sealer, arena, batch_bytes);
    profile_columns_init(&encoder->columns, arena, profile);
}

void encoder_seal_closing(struct encoder *encoder, int64_t end_ns)
{
    encoder_begin_measurements(encoder, 0, 0, (struct time_span){end_ns, end_ns});
    sealer_finish(&encoder->sealer, 0, BATCH_CLOSING, 0);
}
