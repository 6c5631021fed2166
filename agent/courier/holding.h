/* Everything that the courier holds, in the queue and in the spool: where a batch waits, and whose turn is
 * next. Fresh batches go before the backlog, which keeps its own order and is never shut out. */
#pragma once

#include "agent/courier/queue.h"
#include "agent/courier/spool.h"

struct holding {
    struct ledger *ledger;
    struct queue queue;
    struct spool spool;
    const uint8_t *loan;  /* the spooled batch that is in flight */
    unsigned fresh_turns; /* in a row, while the backlog waited */
    int64_t write_retry_ns;
    int64_t read_retry_ns;
    bool said_queue_full;
    bool said_spool_full;
};

/* Returns where to put a new batch's bytes, or NULL if it has been dropped. A full queue overflows into the
 * spool. Like holding_spill, this may end a spooled batch's flight. */
uint8_t *holding_admit(struct holding *holding, const struct batch_header *header);

/* Moves one batch from the queue to the spool. False if there is none, or the disk will not take it. */
bool holding_spill(struct holding *holding);

/* When holding_spill or holding_take may next have something to do, or INT64_MAX. */
int64_t holding_spill_ns(const struct holding *holding);
int64_t holding_take_ns(const struct holding *holding);

/* Puts the next batch in flight, if there is one. In an outage the oldest is next. */
void holding_take(struct holding *holding, bool outage);

/* The batch in flight, wherever it now lies, or NULL. */
const uint8_t *holding_in_flight(const struct holding *holding, struct batch_header *header);

enum flight_end {
    FLIGHT_FAILED,
    FLIGHT_DELIVERED,
    FLIGHT_REFUSED,
    FLIGHT_POSTPONED, /* a spooled batch is left, with the rest of its file, for another run */
};

void holding_end_flight(struct holding *holding, enum flight_end end);
