/* Sealed batches that wait in memory, oldest first, in a fixed buffer. When it is full the oldest
 * measurements go first, then tables of BPF programs, and audit events only to make room for newer ones. */
#pragma once

#include "agent/courier/ledger.h"
#include "common/arena.h"

enum {
    QUEUE_CLOSING_RESERVE =
        6 * 1024 /* so that the closing batch displaces nothing, and its totals are final */
};

struct queue {
    uint8_t *bytes;
    size_t capacity;
    size_t lent; /* of the buffer's end */
    size_t start;
    size_t end;
    bool oldest_in_flight; /* it may not be dropped */
};

void queue_init(struct queue *queue, struct arena *arena, size_t capacity);

/* Whether the batch would displace nothing. */
bool queue_fits(const struct queue *queue, const struct batch_header *header);

/* Makes room for a batch, entering what it drops in the ledger, and returns where to put the batch's bytes.
 * NULL if it is the new batch that must go. Batches may move. */
uint8_t *queue_push(struct queue *queue, const struct batch_header *header, struct ledger *ledger);

/* The oldest batch, and the oldest that is not in flight; or NULL. */
const uint8_t *queue_oldest(const struct queue *queue, struct batch_header *header);
const uint8_t *queue_oldest_idle(const struct queue *queue, struct batch_header *header);

/* Older batches may move. */
void queue_remove(struct queue *queue, const uint8_t *batch);

/* Lends room that is free to a batch from the spool, until `lent` is set to 0. NULL if there is too little.
 */
uint8_t *queue_lend(struct queue *queue, size_t size);

static inline size_t queue_bytes(const struct queue *queue)
{
    return queue->end - queue->start;
}
