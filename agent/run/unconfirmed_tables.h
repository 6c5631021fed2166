/* The symbol tables that batches have offered, and on which the collector has not had its say. It cannot ask
 * during an outage, and by the end of a long one the file may be gone, so they are then spooled unasked. */
#pragma once

#include "agent/pipeline/aggregate/profile.h"
#include "agent/session/courier_link.h"

struct unconfirmed_tables {
    struct unconfirmed_table {
        struct build_id id;
        uint8_t source;
    } at[96]; /* one that does not fit is noted when it is next sampled */
    size_t count;
    uint64_t offered_by; /* they are all offered once this many measurement batches have been sent */
    uint64_t lost;       /* batches, at the last confirmation */
    uint32_t done[256];  /* keys of tables that were confirmed or spooled, the oldest being replaced */
    size_t done_count;
};

/* Before a profile is sealed. It also forgets the tables that the collector has by now confirmed. */
void unconfirmed_tables_note(struct unconfirmed_tables *tables, const struct profile *profile,
                             const struct courier_link *link, struct shipper *shipper);

/* Gives an idle shipper the next table for which the spool has room. */
void unconfirmed_tables_spool_next(struct unconfirmed_tables *tables, const struct courier_link *link,
                                   struct shipper *shipper);
