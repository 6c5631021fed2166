#include "agent/pipeline/encode/sealer.h"

#include <errno.h>
#include <sys/auxv.h>
#include <unistd.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "agent/linux/breather.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/text.h"

enum {
    BLOCK_WORTH_BYTES = 256 /* a shorter block cannot pay for its tables */
};

/* A batch is mostly sorted deltas, whose gain is in entropy coding: a larger window buys almost nothing. */
static const ZSTD_compressionParameters parameters = {
    .windowLog = 13, .chainLog = 11, .hashLog = 11, .searchLog = 1, .minMatch = 5, .strategy = ZSTD_fast};

static size_t workspace_bytes(void)
{
    return ZSTD_estimateCStreamSize_usingCParams(parameters);
}

static void compress(struct sealer *sealer, const void *bytes, size_t size, ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {bytes, size, 0};
    ZSTD_outBuffer out = {sealer->batch, sealer->capacity, sealer->used};
    if (sealer->overflowed)
        return;
    breather_pause();
    size_t left = ZSTD_compressStream2(sealer->compressor, &out, &in, directive);
    sealer->overflowed = ZSTD_isError(left) || in.pos < size || (directive != ZSTD_e_continue && left);
    sealer->used = out.pos;
}

static void compress_staged(struct sealer *sealer, ZSTD_EndDirective directive)
{
    compress(sealer, sealer->stage, sealer->staged, directive);
    sealer->staged = 0;
}

static void take_bytes(ProtobufCBuffer *sink, size_t size, const uint8_t *bytes)
{
    struct sealer *sealer = (struct sealer *)sink;
    sealer->header.inflated_bytes += (uint32_t)size;
    if (size > sizeof(sealer->stage) - sealer->staged)
        compress_staged(sealer, ZSTD_e_continue);
    if (size > sizeof(sealer->stage)) {
        compress(sealer, bytes, size, ZSTD_e_continue);
        return;
    }
    for (size_t i = 0; i < size; i++)
        sealer->stage[sealer->staged++] = bytes[i];
}

void sealer_init(struct sealer *sealer, struct arena *arena, size_t batch_bytes)
{
    *sealer = (struct sealer){.sink.append = take_bytes, .capacity = batch_bytes};
    sealer->workspace = arena_take(arena, workspace_bytes());
    sealer->batch = arena_take(arena, batch_bytes);
}

/* The age of the batch's end is known on the monotonic clock. */
static void read_clocks(const void *context, const struct batch_header *header, int64_t end_ns,
                        WireClock *clock)
{
    (void)context, (void)header;
    int64_t age_ns = monotonic_ns() - end_ns;
    clock->uptime_ns = (uint64_t)(clock_ns(CLOCK_BOOTTIME) - age_ns);
    clock->wall_ns = clock_ns(CLOCK_REALTIME) - age_ns;
}

/* getrandom would block on a box that has just booted. What the kernel gives each exec does not, and the
 * rest keeps two runs apart even if that is poor. */
struct run_origin sealer_draw_origin(void)
{
    struct run_origin origin = {.date = read_clocks};
    file_boot_id(origin.boot_id);
    uint64_t salt = hash_bytes((uint64_t)getpid(), origin.boot_id, sizeof(origin.boot_id));
    salt = hash_word(hash_word(salt, (uint64_t)monotonic_ns()), (uint64_t)clock_ns(CLOCK_REALTIME));
    uint64_t halves[2] = {salt, ~salt};
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        halves[i] = hash_bytes(halves[i], (const void *)getauxval(AT_RANDOM), 16);
    memcpy(origin.run, halves, sizeof(origin.run));
    return origin;
}

int sealer_start(struct sealer *sealer, const char *device, struct run_origin origin,
                 struct batch_outlet outlet, struct error *error)
{
    sealer->origin = origin;
    memcpy(sealer->header.run, origin.run, sizeof(origin.run));
    sealer->outlet = outlet;
    text_copy(sealer->header.device, sizeof(sealer->header.device), device);
    sealer->compressor = ZSTD_initStaticCCtx(sealer->workspace, workspace_bytes());

    const int settings[][2] = {
        {ZSTD_c_windowLog, (int)parameters.windowLog}, {ZSTD_c_chainLog, (int)parameters.chainLog},
        {ZSTD_c_hashLog, (int)parameters.hashLog},     {ZSTD_c_searchLog, (int)parameters.searchLog},
        {ZSTD_c_minMatch, (int)parameters.minMatch},   {ZSTD_c_strategy, parameters.strategy},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (!sealer->compressor ||
            ZSTD_isError(ZSTD_CCtx_setParameter(sealer->compressor, settings[i][0], settings[i][1])))
            return error_set(error, ENOMEM, "the compressor does not fit the memory that was planned for it");
    return 0;
}

void sealer_begin(struct sealer *sealer, enum batch_class class, int64_t start_ns, int64_t end_ns)
{
    ZSTD_CCtx_reset(sealer->compressor, ZSTD_reset_session_only);
    sealer->header.class = (uint8_t) class;
    sealer->header.inflated_bytes = 0;
    sealer->header.has_streams = false;
    sealer->used = batch_header_bytes(&sealer->header);
    sealer->staged = sealer->block_start = 0;
    sealer->overflowed = false;

    WireClock clock = WIRE_INIT(CLOCK);
    clock.boot_id = wire_bytes(sealer->origin.boot_id, sizeof(sealer->origin.boot_id));
    clock.boot_epoch_ns = sealer->boot_epoch_ns;

    clock.span_ns = (uint64_t)GREATER(end_ns - start_ns, 0);
    sealer->origin.date(sealer->origin.context, &sealer->header, end_ns, &clock);
    WireBatch part = WIRE_INIT(BATCH);
    part.clock = &clock;
    sealer_append(sealer, &part.base);
}

void sealer_append(struct sealer *sealer, const ProtobufCMessage *part)
{
    protobuf_c_message_pack_to_buffer(part, &sealer->sink);
}

static void append_varint(struct sealer *sealer, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        take_bytes(&sealer->sink, 1, &(uint8_t){(uint8_t)(value | 0x80)});
    take_bytes(&sealer->sink, 1, &(uint8_t){(uint8_t)value});
}

void sealer_open_field(struct sealer *sealer, const char *name, size_t size)
{
    uint32_t number =
        protobuf_c_message_descriptor_get_field_by_name(&perfmote__v1__batch__descriptor, name)->id;
    append_varint(sealer, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    append_varint(sealer, size);
}

void sealer_break(struct sealer *sealer)
{
    if (sealer->header.inflated_bytes - sealer->block_start < BLOCK_WORTH_BYTES)
        return;
    compress_staged(sealer, ZSTD_e_flush);
    sealer->block_start = sealer->header.inflated_bytes;
}

bool sealer_finish(struct sealer *sealer, uint32_t items, uint16_t flags, uint64_t table_key)
{
    struct batch_header *header = &sealer->header;
    compress_staged(sealer, ZSTD_e_end);
    if (sealer->overflowed || header->inflated_bytes > BATCH_INFLATED_MAX)
        return false;
    header->body_bytes = (uint32_t)(sealer->used - batch_header_bytes(header));
    header->flags = flags;
    header->table_key = table_key;
    header->items = items;
    header->items_total = sealer->totals[header->class] += items;
    header->sequence = sealer->sequences[header->class]++;
    batch_seal(header, sealer->batch);
    sealer->outlet.send(sealer->outlet.context, header, sealer->batch);
    return true;
}
