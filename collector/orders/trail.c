#include "collector/orders/trail.h"

#include <gnutls/crypto.h>
#include <zstd.h>

#include "common/clock.h"

void trail_write(struct buffer *out, WireEvent *event)
{
    struct batch_header header = {
        .class = BATCH_EVENTS, .items = 1, .items_total = 1, .device = STORE_TRAIL_DEVICE};
    WireClock clock = WIRE_INIT(CLOCK);
    WireDevice device = WIRE_INIT(DEVICE);
    WireBatch body = WIRE_INIT(BATCH);
    gnutls_rnd(GNUTLS_RND_NONCE, header.run, sizeof(header.run));
    clock.boot_id = wire_bytes(header.run, WIRE_BOOT_ID_BYTES);
    clock.boot_epoch_ns = clock.wall_ns = clock_ns(CLOCK_REALTIME);
    device.name_chosen = true;
    body.clock = &clock;
    body.device = &device;
    body.n_events = 1;
    body.events = &event;

    struct buffer packed = {0};
    protobuf_c_message_pack(&body.base,
                            buffer_extend(&packed, protobuf_c_message_get_packed_size(&body.base)));
    size_t start = out->size;
    size_t room = ZSTD_compressBound(packed.size);
    uint8_t *batch = buffer_extend(out, batch_header_bytes(&header) + room);
    header.inflated_bytes = (uint32_t)packed.size;
    header.body_bytes =
        (uint32_t)ZSTD_compress(batch + batch_header_bytes(&header), room, packed.bytes, packed.size, 1);
    batch_seal(&header, batch);
    out->size = start + batch_bytes(&header);
    buffer_free(&packed);
}

void trail_read(struct store *store, int64_t from_ns, int64_t to_ns,
                void (*visit)(void *context, const struct scanned_batch *batch), void *context)
{
    struct roster roster;
    roster_read(&roster, store, &(struct store_selection){STORE_TRAIL_DEVICE, NULL, from_ns, .to_ns = to_ns});
    if (roster.run_count)
        scan_roster(&roster, &(struct scan){.class = BATCH_EVENTS, .batch = visit, .context = context});
    roster_free(&roster);
}
