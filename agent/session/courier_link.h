/* The sampler's end of the way to the courier. It never waits long: a batch that the courier cannot take is
 * counted. Whatever the courier claims is held within what it was given. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/pipeline/aggregate/books.h"
#include "agent/pipeline/encode/shipper.h"
#include "common/order.h"

struct courier_link {
    int socket;
    const struct ledger *ledger;
    struct order *order; /* where the latest is kept; NULL in a replay */
    size_t queue_bytes;  /* the courier's */
    uint64_t batches_sent[BATCH_CLASSES];
    uint64_t items_sent[BATCH_CLASSES];
    uint64_t items_refused[BATCH_CLASSES];
    uint64_t batches_refused[BATCH_CLASSES];
    bool stuck;
    bool warned;
};

void courier_link_send(struct courier_link *link, const struct batch_header *header, const uint8_t *batch);
void courier_link_hurry(struct courier_link *link);
void courier_link_park(struct courier_link *link);

/* Whether the module's symbol table is already on its way, in the spool. */
bool courier_link_has_spooled(const struct courier_link *link, const struct build_id *id);

/* Passes the collector's requests to the shipper, and keeps its order if that is a later one. */
void courier_link_receive(const struct courier_link *link, struct shipper *shipper);

/* Batches that are not yet delivered, dropped or spooled. */
uint64_t courier_link_unsettled(const struct courier_link *link, enum batch_class class);

/* Whether the queue can take tables, without crowding out samples and events. */
bool courier_link_has_room(const struct courier_link *link);

/* No measurement batch is waiting, in the queue or in the spool. */
bool courier_link_answered(const struct courier_link *link);

/* Batches that were dropped after sealing. */
uint64_t courier_link_lost(const struct courier_link *link, enum batch_class class);

/* Either of those counts, over all classes. */
uint64_t courier_link_sum(const struct courier_link *link,
                          uint64_t (*count)(const struct courier_link *, enum batch_class));

/* Fills in the reasons for which items were dropped after sealing, and the state of the spool. */
void courier_link_update_books(const struct courier_link *link, struct books *books);
