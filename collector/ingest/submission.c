#include "collector/ingest/submission.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/model/coverage.h"
#include "common/hash.h"

enum {
    USES_MAX = 8192,  /* in one batch */
    OFFERS_MAX = 8192 /* each may cost the writer a lookup; a box offers again with its next batch */
};

/* A sum over the symbols, so that it depends neither on their order nor on where chunks were cut. */
static uint64_t digest_of(const WireSymbolChunk *chunk)
{
    uint64_t digest = 0;
    uint64_t offset = 0;
    const char *name = (const char *)chunk->names.data;
    for (size_t i = 0; i < chunk->n_size; i++, name += strlen(name) + 1) {
        offset += (uint64_t)chunk->offset_delta[i];
        digest += hash_bytes(hash_word(hash_word(0, offset), chunk->size[i]), name, strlen(name));
    }
    if (chunk->packed_symbols.len)
        digest += hash_bytes(0, chunk->packed_symbols.data, chunk->packed_symbols.len);
    return digest;
}

static void summarise_chunk(struct store_chunk *summary, const WireSymbolChunk *chunk)
{
    *summary = (struct store_chunk){.build_id_size = chunk->build_id.len,
                                    .source = chunk->source,
                                    .index = chunk->index,
                                    .digest = digest_of(chunk)};
    memcpy(summary->build_id, chunk->build_id.data, chunk->build_id.len);
}

static void note_offers(struct submission *submission, const WireProfile *profile)
{
    for (size_t i = 0; i < profile->n_modules && BUFFER_COUNT(&submission->offers, struct offer) < OFFERS_MAX;
         i++) {
        const WireModule *module = profile->modules[i];
        if (!module->build_id.len || !module->offer)
            continue;
        struct offer *offer = BUFFER_PUSH(&submission->offers, struct offer);
        offer->batch = BUFFER_COUNT(&submission->batches, struct store_batch) - 1;
        offer->source = (uint8_t)LESSER((unsigned)module->offer, UINT8_MAX);
        offer->build_id_size = (uint8_t)module->build_id.len;
        memcpy(offer->build_id, module->build_id.data, module->build_id.len);
    }
}

static void note_use(struct store_batch *summary, WireBytes build_id)
{
    if (build_id.len && BUFFER_COUNT(&summary->uses, uint64_t) < USES_MAX)
        *BUFFER_PUSH(&summary->uses, uint64_t) = store_use_key(build_id);
}

static void summarise_time(struct store_batch *summary, const WireBatch *body)
{
    struct coverage coverage = {0};
    coverage_add_batch(&coverage, body);
    coverage_encode(&coverage, &summary->coverage);
    coverage_free(&coverage);
}

static void summarise_profile(struct store_batch *summary, const WireProfile *profile)
{

    for (size_t i = 0; i < profile->n_modules; i++)
        note_use(summary, profile->modules[i]->build_id);
}

static void add(struct submission *submission, const struct unpacked *batch, const uint8_t *bytes,
                const struct clock_reading *reading)
{
    const WireBatch *body = batch->body;
    struct placement placement = placement_of(body->clock, reading);
    struct store_batch *summary = BUFFER_PUSH(&submission->batches, struct store_batch);
    summary->header = batch->header;
    summary->bytes = bytes;
    summary->start_ns = placement.end_ns - (int64_t)body->clock->span_ns;
    summary->end_ns = placement.end_ns;
    summary->time_uncertain = placement.uncertain;
    summary->received_ns = reading->present ? reading->arrival_ns : 0;
    if (batch_is_table(&batch->header))
        summarise_chunk(&summary->chunk, body->symbols);
    else
        summary->box = box_account_read(body->device);
    summary->last_order = body->device ? body->device->last_order : 0;
    if (batch->header.class == BATCH_MEASUREMENTS)
        summarise_time(summary, body);
    if (batch->header.class == BATCH_MEASUREMENTS && body->profile) {
        summarise_profile(summary, body->profile);
        note_offers(submission, body->profile);
    }
    for (size_t i = 0; batch->header.class == BATCH_EVENTS && i < body->n_events; i++)
        if (body->events[i]->bpf)
            note_use(summary, body->events[i]->bpf->table);
}

int submission_prepare(struct submission *submission, struct unpacker *unpacker, const uint8_t *bytes,
                       size_t size, const struct clock_reading *reading, struct error *error)
{
    if (!size)
        return error_set(error, ENODATA, "the body is empty; send one or more batches");
    size_t inflated = 0;
    for (size_t offset = 0; offset < size;) {
        if (BUFFER_COUNT(&submission->batches, struct store_batch) == SUBMISSION_BATCHES_MAX)
            return error_set(error, EFBIG, "the request has more than %d batches; send fewer at a time",
                             SUBMISSION_BATCHES_MAX);
        struct unpacked batch;
        int result = unpack(unpacker, bytes + offset, size - offset, &batch, error);
        if (result < 0 && offset)
            error_prefix(error, "at byte %zu: ", offset);
        if (result < 0)
            return result;
        inflated += batch.header.inflated_bytes + unpacker->arena.used / 8;
        if (inflated > SUBMISSION_INFLATED_MAX)
            return error_set(error, EFBIG,
                             "the batches together inflate past the limit of %zuM; send fewer at a time",
                             SUBMISSION_INFLATED_MAX / MIB);
        add(submission, &batch, bytes + offset, reading);
        offset += batch_bytes(&batch.header);
    }
    return 0;
}

void submission_fix_labels(struct submission *submission, const char *labels)
{
    json_t *fixed = json_loads(labels, 0, NULL);
    for (size_t i = 0; i < BUFFER_COUNT(&submission->batches, struct store_batch); i++) {
        struct box_account *box = &BUFFER_ITEMS(&submission->batches, struct store_batch)[i].box;
        if (box->description)
            box_account_fix_labels(box, fixed);
    }
    json_decref(fixed);
}

void submission_announce(const struct submission *submission, struct store *store)
{
    for (size_t i = 0; i < BUFFER_COUNT(&submission->batches, struct store_batch); i++)
        store_expect(store, &BUFFER_ITEMS(&submission->batches, struct store_batch)[i].header);
}

int submission_store(struct submission *submission, struct store *store, struct error *error)
{
    int result = store_put(store, BUFFER_ITEMS(&submission->batches, struct store_batch),
                           BUFFER_COUNT(&submission->batches, struct store_batch), error);
    submission->stored = (size_t)GREATER(result, 0);
    return LESSER(result, 0);
}

void submission_free(struct submission *submission)
{
    for (size_t i = 0; i < BUFFER_COUNT(&submission->batches, struct store_batch); i++) {
        struct store_batch *batch = &BUFFER_ITEMS(&submission->batches, struct store_batch)[i];
        free(batch->box.description);
        buffer_free(&batch->coverage);
        buffer_free(&batch->uses);
    }
    buffer_free(&submission->batches);
    buffer_free(&submission->offers);
}
