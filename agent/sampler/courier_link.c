#include "agent/sampler/courier_link.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum {
    GRACE_MS = 20 /* the courier may only need a turn on the CPU; the rings hold far longer than this */
};

static bool try_send(const struct courier_link *link, const void *message, size_t size)
{
    return send(link->socket, message, size, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

void courier_link_send(struct courier_link *link, const struct batch_header *header, const uint8_t *batch)
{
    bool sent = try_send(link, batch, batch_bytes(header));
    if (!sent && errno == EAGAIN &&
        poll(&(struct pollfd){.fd = link->socket, .events = POLLOUT}, 1, GRACE_MS) > 0)
        sent = try_send(link, batch, batch_bytes(header));
    link->batches_sent[header->class] += sent;
    link->batches_refused[header->class] += !sent;
    link->items_refused[header->class] += sent ? 0 : header->items;
}

void courier_link_hurry(const struct courier_link *link)
{
    try_send(link, &(char){COURIER_HURRY}, 1);
}

void courier_link_receive(const struct courier_link *link, struct shipper *shipper)
{
    uint8_t message[COURIER_MESSAGE_MAX];
    for (ssize_t size; (size = recv(link->socket, message, sizeof(message), MSG_DONTWAIT)) > 0;) {
        WireAcknowledgement *acknowledgement =
            perfmote__v1__acknowledgement__unpack(NULL, (size_t)size, message);
        if (!acknowledgement)
            continue;
        for (size_t i = 0; i < acknowledgement->n_wanted; i++) {
            WireBytes wanted = acknowledgement->wanted[i];
            struct build_id id = {.size = (uint8_t)wanted.len};
            if (!wanted.len || wanted.len > sizeof(id.bytes))
                continue;
            memcpy(id.bytes, wanted.data, wanted.len);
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

uint64_t courier_link_lost(const struct courier_link *link, enum batch_class class)
{
    /* The courier counts a delivery before it settles it, so read in this order none looks like a loss. */
    uint64_t settled = link->ledger->classes[class].batches_settled;
    uint64_t delivered = link->ledger->classes[class].batches_delivered;
    return link->batches_refused[class] + settled - LESSER(delivered, settled);
}

void courier_link_drops(const struct courier_link *link, enum batch_class class, struct drops *drops)
{
    for (int reason = 0; reason < DROP_REASONS; reason++)
        if (drop_is_sealed(reason))
            drops->count[reason] = link->ledger->classes[class].items_dropped[reason];
    drops->count[DROP_COURIER_BUSY] = link->items_refused[class];
}
