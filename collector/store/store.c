/* Hands each call to the kind of store that is open. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "collector/base/timestamp.h"
#include "collector/store/backend.h"
#include "common/clock.h"
#include "common/hash.h"

int store_open(struct store **store, const struct store_place *place, enum store_mode mode,
               struct error *error)
{
    return mode != STORE_TEMPORARY && place->clickhouse
               ? clickhouse_open(store, place->clickhouse, mode, error)
               : database_open(store, place, mode, error);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    unpacker_free(&store->unpacker);
    store->backend->close(store);
}

void store_fail(struct store *store, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (!store->failed)
        vsnprintf(store->error.text, sizeof(store->error.text), format, values);
    va_end(values);
    store->failed = true;
}

void store_fail_damaged(struct store *store, const char *device, struct extent time, const char *cause)
{
    struct buffer name = {0};
    buffer_escape(&name, device, strlen(device), "");
    store->failed = false;
    store_fail(store, "the store is damaged where it holds %s from %s to %s: %s. %s", buffer_text(&name),
               timestamp_format(time.start_ns).text, timestamp_format(time.end_ns).text, cause,
               store->damage_remedy);
    buffer_free(&name);
}

int store_result(struct store *store, struct error *error)
{
    if (!store->failed)
        return 0;
    store->failed = false;
    *error = store->error;
    return -EIO;
}

uint64_t store_use_key(WireBytes build_id)
{
    return hash_bytes(0, build_id.data, build_id.len);
}

struct stretch stretch_of(const struct store_batch *batch)
{
    const struct batch_header *header = &batch->header;
    return (struct stretch){
        .first = (int64_t)header->sequence,
        .sequence = (int64_t)header->sequence,
        .checksum = header->checksum,
        .start_ns = batch->start_ns,
        .opens_ns = batch->start_ns,
        .end_ns = batch->end_ns,
        .dated_ns = batch->time_uncertain ? clock_ns(CLOCK_REALTIME) : batch->end_ns,
        .time_uncertain = batch->time_uncertain,
        .items = header->items,
        .items_total = (int64_t)header->items_total,
        .bytes = (int64_t)batch_bytes(header),
    };
}

struct sender sender_of(const struct store_batch *batch, const char *host)
{
    const struct batch_header *header = &batch->header;
    return (struct sender){
        .host = host,
        .run = wire_bytes(header->run, sizeof(header->run)),
        .class = header->class,
        .hardware = batch->box.hardware,
        .description = batch->box.description,
        .received_ns = batch->received_ns,
        .closed = header->flags & BATCH_CLOSING,
    };
}

const WireBatch *store_unpack(struct store *store, const char *device, const struct stretch *stretch,
                              WireBytes *body, batch_opener *open)
{
    struct unpacked batch;
    struct error error = {"its batches are gone"};
    if (store->failed)
        return NULL;
    if (!body->len || open(&store->unpacker, body->data, body->len, &batch, &error) < 0) {
        store_fail_damaged(store, device, extent_between(stretch->start_ns, stretch->end_ns), error.text);
        return NULL;
    }
    *body = wire_bytes(body->data + batch_bytes(&batch.header), body->len - batch_bytes(&batch.header));
    return batch.body;
}

int store_begin_write(struct store *store, struct error *error)
{
    store->backend->begin_write(store);
    return store_result(store, error);
}

int store_end_write(struct store *store, int result, struct error *error)
{
    store->backend->end_write(store, result == 0);
    return result == 0 ? store_result(store, error) : result;
}

void store_expect(struct store *store, const struct batch_header *header)
{
    if (store->backend->expect)
        store->backend->expect(store, header);
}

int store_put(struct store *store, const struct store_batch *batches, size_t count, struct error *error)
{
    int stored = store->backend->put(store, batches, count);
    if (store_result(store, error) < 0)
        return -EIO;
    if (stored < 0)
        error_write(error, "a different batch is already stored with this device, run, class and sequence");
    return stored;
}

void store_begin_read(struct store *store)
{
    store->backend->begin_read(store);
}

void store_confine(struct store *store, const char *labels)
{
    store->confinement = labels;
}

int store_end_read(struct store *store, struct error *error)
{
    store->backend->end_read(store);
    return store_result(store, error);
}

int store_table_source(struct store *store, WireBytes build_id)
{
    return store->backend->table(store, build_id).source;
}

uint64_t store_table_key(struct store *store, WireBytes build_id)
{
    struct table_summary table = store->backend->table(store, build_id);
    return table.source ? hash_bytes(table.digest, build_id.data, build_id.len) | 1 : 0;
}

void store_table_chunks(struct store *store, WireBytes build_id, store_chunk_visitor *visit, void *context)
{
    store->backend->table_chunks(store, build_id, visit, context);
}

int64_t store_bytes(struct store *store)
{
    return store->backend->bytes(store);
}

int store_erase(struct store *store, const struct erasure *erasure, struct error *error)
{
    store->backend->erase(store, erasure);
    return store_result(store, error);
}

int store_scrub(struct store *store, struct error *error)
{
    if (store->backend->scrub)
        store->backend->scrub(store);
    return store_result(store, error);
}

int store_tidy(struct store *store, const struct store_policy *policy, int64_t now_ns,
               struct store_tidied *tidied, struct error *error)
{
    bool more = store->backend->tidy(store, policy, now_ns, tidied);
    return store_result(store, error) < 0 ? -EIO : more;
}

struct table_chunk table_chunk_of(const struct store_batch *batch)
{
    const struct store_chunk *chunk = &batch->chunk;
    return (struct table_chunk){
        .build_id = wire_bytes(chunk->build_id, chunk->build_id_size),
        .first = (int64_t)batch->header.sequence - chunk->index,
        .position = chunk->index,
        .source = chunk->source,
        .digest = chunk->digest,
        .symbols = batch->header.items,
        .expected = batch->header.flags & BATCH_TABLE_END ? chunk->index + INT64_C(1) : 0,
        .body = wire_bytes(batch->bytes, batch_bytes(&batch->header)),
    };
}
