#include "collector/ingest/table_requests.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/hash.h"

/* A box that has sent nothing of a table for this long loses its turn. */
#define LEASE_NS (60 * NS_PER_S)

enum {
    ENTRIES_MAX = 200000 /* past this, all is forgotten and looked up again */
};

struct request {
    int stored_source;
    int asked_source;
    uint64_t device;
    uint64_t run;
    uint64_t sequence; /* of the batch whose answer asked */
    int64_t expires_ns;
    int64_t recheck_ns; /* retention may take a stored table away */
};

void table_requests_init(struct table_requests *requests)
{
    *requests = (struct table_requests){.by_build_id.value_size = sizeof(struct request)};
}

void table_requests_free(struct table_requests *requests)
{
    dictionary_free(&requests->by_build_id);
    dictionary_free(&requests->closed_runs);
}

static struct request *request_for(struct table_requests *requests, const uint8_t *build_id, size_t size)
{
    return dictionary_entry(&requests->by_build_id, build_id, size, NULL);
}

static uint64_t run_of(const struct batch_header *header)
{
    return hash_bytes(0, header->run, sizeof(header->run));
}

static uint64_t box_of(const struct store_batch *batch)
{
    uint64_t name = hash_bytes(0, batch->header.device, strlen(batch->header.device));
    return hash_bytes(name, batch->box.hardware, strlen(batch->box.hardware));
}

static bool should_ask(struct table_requests *requests, struct store *store, const struct offer *offer,
                       const struct store_batch *batch, int64_t now_ns)
{
    const struct batch_header *header = &batch->header;
    struct request *request = request_for(requests, offer->build_id, offer->build_id_size);
    if (request->stored_source >= offer->source && now_ns < request->recheck_ns)
        return false;
    /* The same batch again means that the answer was lost; a new run, that the old one cannot answer. */
    uint64_t device = box_of(batch);
    bool again = request->device == device &&
                 (request->run != run_of(header) || request->sequence == header->sequence);
    if (now_ns < request->expires_ns && request->asked_source >= offer->source && !again &&
        !dictionary_has(&requests->closed_runs, &request->run, sizeof(request->run)))
        return false;
    request->stored_source = store_table_source(store, wire_bytes(offer->build_id, offer->build_id_size));
    request->recheck_ns = now_ns + LEASE_NS;
    if (request->stored_source >= offer->source)
        return false;
    *request =
        (struct request){request->stored_source, offer->source,      device, run_of(header), header->sequence,
                         now_ns + LEASE_NS,      request->recheck_ns};
    return true;
}

static void tend_leases(struct table_requests *requests, const struct store_batch *batch, int64_t now_ns)
{
    uint64_t run = run_of(&batch->header);
    if (batch_is_table(&batch->header)) {
        struct request *request = request_for(requests, batch->chunk.build_id, batch->chunk.build_id_size);
        if (request->run == run)
            request->expires_ns = now_ns + LEASE_NS;
    }
    if (batch->header.flags & BATCH_CLOSING)
        dictionary_add(&requests->closed_runs, &run, sizeof(run), NULL);
}

void table_requests_acknowledge(struct table_requests *requests, struct store *store,
                                const struct submission *submission, int64_t now_ns,
                                const struct order *order, struct buffer *out)
{
    if (dictionary_count(&requests->by_build_id) + dictionary_count(&requests->closed_runs) > ENTRIES_MAX)
        table_requests_free(requests);
    const struct store_batch *batches = BUFFER_ITEMS(&submission->batches, struct store_batch);
    WireBytes wanted[WIRE_WANTED_MAX];
    WireAcknowledgement answer = WIRE_INIT(ACKNOWLEDGEMENT);
    WireOrder wire_order = order_write(order ? order : &(const struct order){0});
    answer.order = order ? &wire_order : NULL;
    answer.wanted = wanted;
    answer.time_ns = clock_ns(CLOCK_REALTIME);
    for (size_t i = 0;
         i < BUFFER_COUNT(&submission->offers, struct offer) && answer.n_wanted < WIRE_WANTED_MAX; i++) {
        const struct offer *offer = &BUFFER_ITEMS(&submission->offers, struct offer)[i];
        if (should_ask(requests, store, offer, &batches[offer->batch], now_ns))
            wanted[answer.n_wanted++] = wire_bytes(offer->build_id, offer->build_id_size);
    }
    answer.n_checksums = BUFFER_COUNT(&submission->batches, struct store_batch);
    answer.checksums = must_allocate(answer.n_checksums, sizeof(uint32_t));
    for (size_t i = 0; i < answer.n_checksums; i++) {
        answer.checksums[i] = batches[i].header.checksum;
        tend_leases(requests, &batches[i], now_ns);
    }
    protobuf_c_message_pack(&answer.base,
                            buffer_extend(out, protobuf_c_message_get_packed_size(&answer.base)));
    free(answer.checksums);
}
