#include "collector/rollup/rollup.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd.h>

#include "collector/decode/validate.h"

/* Past this, the sum so far is written out and another begun. */
#define MERGE_BYTES_MAX (24 * MIB)
#define READINGS_BYTES_MAX (400 * KIB)

enum {
    LEVEL = 3,
    NAMESAKES_MAX = 64,
    READING_BYTES = 48 + 10 * WIRE_GROUP_EVENTS_MAX,
};

struct reading_sum {
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t runs;
    uint64_t values[WIRE_GROUP_EVENTS_MAX];
};

/* Where parts go. The first failure sticks. */
struct output {
    struct rollup *rollup;
    struct buffer *out;
    const char *fault;
};

void rollup_init(struct rollup *rollup)
{
    *rollup = (struct rollup){.deflater = ZSTD_createCCtx()};
    profile_merge_init(&rollup->profiles);
    profile_merge_bound_pids(&rollup->profiles, NAMESAKES_MAX);
    point_sums_init(&rollup->points);
    messages_init(&rollup->groups, &perfmote__v1__counter_group__descriptor);
    messages_init(&rollup->readings, &perfmote__v1__reading__descriptor);
}

static void forget_sums(struct rollup *rollup)
{
    profile_merge_free(&rollup->profiles);
    messages_free(&rollup->groups);
    messages_free(&rollup->readings);
    buffer_free(&rollup->reading_sums);
    point_sums_free(&rollup->points);
}

void rollup_free(struct rollup *rollup)
{
    forget_sums(rollup);
    unpacker_free(&rollup->unpacker);
    ZSTD_freeCCtx(rollup->deflater);
    buffer_free(&rollup->totals);
    buffer_free(&rollup->gauge);
    buffer_free(&rollup->encoded);
    buffer_free(&rollup->parts);
}

void rollup_begin(struct rollup *rollup, int64_t span_ns)
{
    forget_sums(rollup);
    buffer_free(&rollup->parts);
    rollup->gauge.size = 0;
    rollup->span_ns = span_ns;
    rollup->counter_interval = UINT64_MAX;
    memset(rollup->stream_samples, 0, sizeof(rollup->stream_samples));
}

static bool write_part(struct output *output, WireBatch body, struct batch_header header)
{
    struct rollup *rollup = output->rollup;
    WireClock clock = WIRE_INIT(CLOCK);
    WireDevice device = WIRE_INIT(DEVICE);
    WireHealth health = WIRE_INIT(HEALTH);
    clock.boot_id = wire_bytes(header.run, WIRE_BOOT_ID_BYTES);
    clock.span_ns = (uint64_t)rollup->span_ns;
    health.samples_seen = header.items_total;
    body.clock = &clock;
    body.device = &device;
    body.health = body.health ? body.health : &health;
    output->fault = output->fault ? output->fault : validate_batch(&header, &body);

    rollup->encoded.size = 0;
    size_t size = protobuf_c_message_get_packed_size(&body.base);
    protobuf_c_message_pack(&body.base, buffer_extend(&rollup->encoded, size));
    size_t start = output->out->size;
    uint8_t *batch = buffer_extend(output->out, batch_header_bytes(&header) + ZSTD_compressBound(size));
    size_t deflated = ZSTD_compressCCtx(rollup->deflater, batch + batch_header_bytes(&header),
                                        ZSTD_compressBound(size), rollup->encoded.bytes, size, LEVEL);
    if (deflated > BATCH_BODY_MAX || size > BATCH_INFLATED_MAX)
        output->fault = "a part of it is too large";
    if (output->fault)
        return false;
    header.inflated_bytes = (uint32_t)size;
    header.body_bytes = (uint32_t)deflated;
    batch_seal(&header, batch);
    output->out->size = start + batch_bytes(&header);
    return true;
}

static struct batch_header header_for(const struct rollup *rollup, uint32_t items)
{
    struct batch_header header = rollup->header;
    header.items = items;
    header.items_total = items;
    return header;
}

static bool write_profile(void *context, const WireProfile *profile, int64_t time_ns)
{
    (void)time_ns;
    struct output *output = context;
    WireBatch body = WIRE_INIT(BATCH);
    body.profile = (WireProfile *)profile;
    uint32_t samples = 0;
    for (size_t i = 0; i < profile->n_row_samples; i++)
        samples += profile->row_samples[i];
    return write_part(output, body, header_for(output->rollup, samples));
}

static bool write_series(void *context, WireSeries *series)
{
    struct output *output = context;
    WireBatch body = WIRE_INIT(BATCH);
    body.n_series = 1;
    body.series = &series;
    return write_part(output, body, header_for(output->rollup, 0));
}

/* Writes as many of a group's readings, from `first` on, as fit a part, and returns where it stopped. */
static uint32_t write_readings(struct output *output, const uint32_t *order, uint32_t first, uint32_t count)
{
    struct rollup *rollup = output->rollup;
    uint32_t group_number = ((const WireReading *)messages_get(&rollup->readings, order[first]))->group;
    WireCounterGroup *group = messages_get(&rollup->groups, group_number);
    WireReading readings[READINGS_BYTES_MAX / READING_BYTES + 1];
    WireReading *pointers[COUNT_OF(readings)];
    WireBatch body = WIRE_INIT(BATCH);
    for (size_t bytes = 0; first < count && bytes < READINGS_BYTES_MAX; first++, body.n_readings++) {
        WireReading *reading = pointers[body.n_readings] = &readings[body.n_readings];
        struct reading_sum *sum = &BUFFER_ITEMS(&rollup->reading_sums, struct reading_sum)[order[first]];
        *reading = *(const WireReading *)messages_get(&rollup->readings, order[first]);
        if (reading->group != group_number)
            break;
        reading->group = 0;
        reading->enabled_ns = sum->enabled_ns;
        reading->running_ns = sum->running_ns;
        reading->runs = sum->runs;
        reading->values = sum->values;
        reading->n_values = group->n_events;
        bytes += READING_BYTES + dictionary_key_size(&rollup->readings.encoded, order[first]);
    }
    body.n_counter_groups = 1;
    body.counter_groups = &group;
    body.readings = pointers;
    body.counter_interval = rollup->counter_interval;
    write_part(output, body, header_for(rollup, 0));
    return first;
}

static int compare_readings(const void *left, const void *right, void *readings)
{
    const WireReading *a = messages_get(readings, *(const uint32_t *)left);
    const WireReading *b = messages_get(readings, *(const uint32_t *)right);
    return a->group != b->group ? ORDER(a->group, b->group)
                                : ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

static int result_of(const struct output *output, struct error *error)
{
    return output->fault ? error_set(error, EBADMSG, "their sum is no batch: %s", output->fault) : 0;
}

static int write_sums(struct rollup *rollup, struct error *error)
{
    struct output output = {.rollup = rollup, .out = &rollup->parts};
    profile_merge_parts(&rollup->profiles, write_profile, &output);
    point_sums_parts(&rollup->points, write_series, &output);
    uint32_t *order = dictionary_sorted(&rollup->readings.encoded, compare_readings, &rollup->readings);
    for (uint32_t next = 0, count = dictionary_count(&rollup->readings.encoded); next < count;)
        next = write_readings(&output, order, next, count);
    free(order);
    forget_sums(rollup);
    return result_of(&output, error);
}

/* Readings that never ran, and those that cannot be true, are summed apart from the rest. */
static void add_reading(struct rollup *rollup, const WireReading *reading, uint32_t group)
{
    WireReading key = WIRE_INIT(READING);
    key.group = group;
    key.scope = reading->scope;
    key.cpu = reading->cpu;
    key.subject = reading->subject;
    key.tag = reading->tag;
    key.table = reading->table;
    key.n_overheads = LESSER(reading->n_overheads, reading->n_values);
    key.overheads = reading->overheads;
    key.running_ns =
        (reading->running_ns > 0) + (reading->running_ns > reading->enabled_ns + reading->enabled_ns / 100);
    uint32_t number = messages_add(&rollup->readings, &key.base);
    if (number == BUFFER_COUNT(&rollup->reading_sums, struct reading_sum))
        BUFFER_PUSH(&rollup->reading_sums, struct reading_sum);
    struct reading_sum *sum = &BUFFER_ITEMS(&rollup->reading_sums, struct reading_sum)[number];
    sum->enabled_ns += reading->enabled_ns;
    sum->running_ns += reading->running_ns;
    sum->runs += reading->runs;
    for (size_t i = 0; i < reading->n_values; i++)
        sum->values[i] += reading->values[i];
}

static void add_readings(struct rollup *rollup, const WireBatch *body)
{
    uint32_t *groups = must_allocate(body->n_counter_groups, sizeof(*groups));
    for (size_t i = 0; i < body->n_counter_groups; i++)
        groups[i] = messages_add(&rollup->groups, &body->counter_groups[i]->base);
    for (size_t i = 0; i < body->n_readings; i++)
        add_reading(rollup, body->readings[i], groups[body->readings[i]->group]);
    rollup->counter_interval = LESSER(rollup->counter_interval, body->counter_interval);
    free(groups);
}

static void keep_message(struct buffer *kept, const ProtobufCMessage *message)
{
    kept->size = 0;
    protobuf_c_message_pack(message, buffer_extend(kept, protobuf_c_message_get_packed_size(message)));
}

static void keep_totals(struct rollup *rollup, const struct unpacked *batch)
{
    rollup->header = batch->header;
    for (size_t i = 0; i < batch->body->health->n_streams; i++)
        rollup->stream_samples[i] += batch->body->health->streams[i]->here;
    keep_message(&rollup->totals, &batch->body->health->base);
}

int rollup_add(struct rollup *rollup, const uint8_t *bytes, size_t size, struct error *error)
{
    struct unpacked batch;
    for (size_t at = 0; at < size; at += batch_bytes(&batch.header)) {
        int result = unpack(&rollup->unpacker, bytes + at, size - at, &batch, error);
        if (result < 0)
            return result;
        if (!at)
            keep_totals(rollup, &batch);
        if (batch.body->profile && wire_equals(batch.body->profile->event, WIRE_RETAINED))
            keep_message(&rollup->gauge, &batch.body->profile->base);
        else if (batch.body->profile)
            profile_merge_add(&rollup->profiles, batch.body->profile, MERGE_ALL, 0);
        if (batch.body->n_readings)
            add_readings(rollup, batch.body);
        point_sums_add(&rollup->points, batch.body, (struct point_place){0}, 0);
        size_t held =
            dictionary_bytes(&rollup->points.points) + dictionary_bytes(&rollup->points.subjects) +
            2 * dictionary_bytes(&rollup->points.series.encoded) + profile_merge_bytes(&rollup->profiles) +
            rollup->reading_sums.capacity +
            2 * (dictionary_bytes(&rollup->readings.encoded) + dictionary_bytes(&rollup->groups.encoded));
        if (held > MERGE_BYTES_MAX && write_sums(rollup, error) < 0)
            return -EBADMSG;
    }
    return 0;
}

static int write_totals(struct rollup *rollup, struct buffer *out, struct error *error)
{
    struct output output = {.rollup = rollup, .out = out};
    struct batch_header header = rollup->header;
    WireBatch body = WIRE_INIT(BATCH);
    body.health = perfmote__v1__health__unpack(NULL, rollup->totals.size, rollup->totals.bytes);
    header.items = 0;
    for (size_t i = 0; i < body.health->n_streams; i++)
        body.health->streams[i]->here = LESSER(rollup->stream_samples[i], body.health->streams[i]->sealed);
    write_part(&output, body, header);
    perfmote__v1__health__free_unpacked(body.health, NULL);
    return result_of(&output, error);
}

static int write_gauge(struct rollup *rollup, struct error *error)
{
    struct output output = {.rollup = rollup, .out = &rollup->parts};
    if (!rollup->gauge.size)
        return 0;
    WireProfile *gauge = perfmote__v1__profile__unpack(NULL, rollup->gauge.size, rollup->gauge.bytes);
    write_profile(&output, gauge, 0);
    perfmote__v1__profile__free_unpacked(gauge, NULL);
    return result_of(&output, error);
}

int rollup_finish(struct rollup *rollup, struct buffer *out, struct error *error)
{
    if (write_sums(rollup, error) < 0 || write_gauge(rollup, error) < 0 ||
        write_totals(rollup, out, error) < 0)
        return -EBADMSG;
    buffer_append(out, rollup->parts.bytes, rollup->parts.size);
    return 0;
}

int rollup_totals(struct rollup *rollup, const uint8_t *bytes, size_t size, struct buffer *out,
                  struct error *error)
{
    struct unpacked batch;
    int result = unpack(&rollup->unpacker, bytes, size, &batch, error);
    if (result < 0)
        return result;
    rollup_begin(rollup, 0);
    keep_totals(rollup, &batch);
    return write_totals(rollup, out, error);
}
