#include "agent/session/courier_link.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/log.h"

/* For counts that the sampler cannot check. A larger one would get its batch refused. */
#define CLAIM_MAX (UINT64_C(1) << 40)

enum {
    GRACE_MS = 500, /* the courier may only need a turn on the CPU, or be in a write; rings hold twice this */
    MESSAGES_MAX = 64, /* at one go: the courier is not trusted to stop */
};

static bool try_send(const struct courier_link *link, const void *message, size_t size)
{
    return send(link->socket, message, size, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

/* A courier that has let one wait run out is not waited for again until it has taken something. */
static bool send_patiently(struct courier_link *link, const void *message, size_t size)
{
    bool sent = try_send(link, message, size);
    if (!sent && !link->stuck &&
        poll(&(struct pollfd){.fd = link->socket, .events = POLLOUT}, 1, GRACE_MS) > 0)
        sent = try_send(link, message, size);
    if (!sent && !link->warned)
        log_warning("the courier is not taking batches, so some are being dropped, and counted");
    link->warned |= !sent;
    link->stuck = !sent;
    return sent;
}

void courier_link_send(struct courier_link *link, const struct batch_header *header, const uint8_t *batch)
{
    bool sent = send_patiently(link, batch, batch_bytes(header));
    link->batches_sent[header->class] += sent;
    link->items_sent[header->class] += sent ? header->items : 0;
    link->batches_refused[header->class] += !sent;
    link->items_refused[header->class] += sent ? 0 : header->items;
}

void courier_link_hurry(struct courier_link *link)
{
    send_patiently(link, &(char){COURIER_HURRY}, 1);
}

void courier_link_park(struct courier_link *link)
{
    send_patiently(link, &(char){COURIER_PARK}, 1);
}

bool courier_link_has_spooled(const struct courier_link *link, const struct build_id *id)
{
    static const unsigned sources[] = {WIRE_SOURCE(DYNSYM), WIRE_SOURCE(EMBEDDED), WIRE_SOURCE(KALLSYMS),
                                       WIRE_SOURCE(SYMTAB)};
    const struct spool_ledger *spool = &link->ledger->spool;
    uint32_t count = spool->table_count;
    for (size_t source = 0; source < COUNT_OF(sources); source++) {
        uint64_t key = batch_table_key(id->bytes, id->size, sources[source]);
        for (size_t i = 0; i < LESSER(count, COUNT_OF(spool->table_keys)); i++)
            if (spool->table_keys[i] == key)
                return true;
    }
    return false;
}

void courier_link_receive(const struct courier_link *link, struct shipper *shipper)
{
    uint8_t message[COURIER_MESSAGE_MAX];
    ssize_t size;
    for (int n = 0;
         n < MESSAGES_MAX && (size = recv(link->socket, message, sizeof(message), MSG_DONTWAIT)) > 0; n++) {
        WireAcknowledgement *acknowledgement =
            perfmote__v1__acknowledgement__unpack(NULL, (size_t)size, message);
        if (!acknowledgement)
            continue;
        if (link->order && acknowledgement->order && acknowledgement->order->id > link->order->id)
            *link->order = order_read(acknowledgement->order);
        for (size_t i = 0; i < acknowledgement->n_wanted; i++) {
            WireBytes wanted = acknowledgement->wanted[i];
            struct build_id id = {.size = (uint8_t)wanted.len};
            if (!wanted.len || wanted.len > sizeof(id.bytes))
                continue;
            memcpy(id.bytes, wanted.data, wanted.len);
            if (!courier_link_has_spooled(link, &id))
                shipper_want(shipper, &id);
        }
        perfmote__v1__acknowledgement__free_unpacked(acknowledgement, NULL);
    }
}

uint64_t courier_link_unsettled(const struct courier_link *link, enum batch_class class)
{
    uint64_t settled = link->ledger->classes[class].batches_settled;
    return link->batches_sent[class] - LESSER(settled, link->batches_sent[class]);
}

bool courier_link_has_room(const struct courier_link *link)
{
    return link->ledger->bytes_queued < link->queue_bytes / 2;
}

bool courier_link_answered(const struct courier_link *link)
{
    /* In this order: the courier enters a batch as waiting in the spool before it settles it. */
    return !courier_link_unsettled(link, BATCH_MEASUREMENTS) && !link->ledger->spool.waiting_bytes;
}

/* Reads one of the courier's counts, and takes it from what is left to account for. */
static uint64_t take_at_most(uint64_t *left, uint64_t claimed)
{
    uint64_t taken = LESSER(claimed, *left);
    *left -= taken;
    return taken;
}

uint64_t courier_link_lost(const struct courier_link *link, enum batch_class class)
{
    uint64_t sent = link->batches_sent[class];
    return link->batches_refused[class] + take_at_most(&sent, link->ledger->classes[class].batches_dropped);
}

uint64_t courier_link_sum(const struct courier_link *link,
                          uint64_t (*count)(const struct courier_link *, enum batch_class))
{
    uint64_t sum = 0;
    for (int class = 0; class < BATCH_CLASSES; class ++)
        sum += count(link, class);
    return sum;
}

static void read_drops(const struct courier_link *link, enum batch_class class, struct drops *drops,
                       struct drops *earlier)
{
    const struct class_ledger *claims = &link->ledger->classes[class];
    uint64_t left = link->items_sent[class];
    uint64_t earlier_left = CLAIM_MAX;
    for (int reason = DROP_COURIER_BUSY + 1; reason < DROP_REASONS; reason++) {
        drops->count[reason] = take_at_most(&left, claims->items_dropped[reason]);
        earlier->count[reason] = take_at_most(&earlier_left, claims->earlier_dropped[reason]);
    }
    drops->count[DROP_COURIER_BUSY] = link->items_refused[class];
}

void courier_link_update_books(const struct courier_link *link, struct books *books)
{
    const struct spool_ledger *spool = &link->ledger->spool;
    read_drops(link, BATCH_MEASUREMENTS, &books->samples_dropped, &books->earlier_samples_dropped);
    read_drops(link, BATCH_EVENTS, &books->events_dropped, &books->earlier_events_dropped);
    books->spool_bytes = take_at_most(&(uint64_t){CLAIM_MAX}, spool->waiting_bytes);
    books->spool_damaged = take_at_most(&(uint64_t){CLAIM_MAX}, spool->damaged);
    books->spool_evicted = take_at_most(&(uint64_t){CLAIM_MAX}, spool->evicted);
}
