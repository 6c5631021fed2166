/* The sink of `run`: it seals batches, gives them to the courier, and sends the tables that name their
 * frames. */
#pragma once

#include "agent/pipeline/encode/encoder.h"
#include "agent/pipeline/encode/written_tables.h"
#include "agent/run/loss_log.h"
#include "agent/run/unconfirmed_tables.h"
#include "agent/run/usage.h"
#include "agent/session/session.h"
#include "agent/top/summary.h"

struct delivery {
    struct encoder encoder; /* first, as its sink is */
    struct session *session;
    struct courier_link link;
    bool has_spool;
    struct shipper shipper;
    struct written_tables written;
    struct unconfirmed_tables unconfirmed;
    struct view summary;
    void (*encode)(struct sink *sink, const struct profile *profile, struct time_span span,
                   const WireBatch *series);
    struct usage usage;
    struct loss_log losses;
    int64_t memory_ns; /* when it is next to be measured */
    uint64_t symbol_batches_lost;
    uint64_t program_batches_lost;
};

/* The owner has set `link` and `has_spool`, and has opened the session with this sink. */
int delivery_start(struct delivery *delivery, struct session *session, const struct budget *budget,
                   struct error *error);

void delivery_measure_memory(struct delivery *delivery);

/* Passes on the collector's requests for tables. It suits a session's watcher. */
void delivery_receive(void *context);
