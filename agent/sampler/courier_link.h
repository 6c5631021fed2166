/* The sampler's end of the way to the courier. It never waits: a batch that the courier cannot take is
 * counted. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/names/shipper.h"

struct courier_link {
    int socket;
    const struct ledger *ledger;
    uint64_t batches_sent[BATCH_CLASSES];
    uint64_t items_refused[BATCH_CLASSES];
    uint64_t batches_refused[BATCH_CLASSES];
};

void courier_link_send(struct courier_link *link, const struct batch_header *header, const uint8_t *batch);
void courier_link_hurry(const struct courier_link *link);

/* Passes the collector's requests to the shipper. */
void courier_link_receive(const struct courier_link *link, struct shipper *shipper);

/* Batches that are neither delivered nor dropped yet. */
uint64_t courier_link_unsettled(const struct courier_link *link, enum batch_class class);

/* Batches that were dropped after sealing. */
uint64_t courier_link_lost(const struct courier_link *link, enum batch_class class);

/* Fills in the reasons for which items were dropped after sealing. */
void courier_link_drops(const struct courier_link *link, enum batch_class class, struct drops *drops);
