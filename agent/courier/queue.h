/* Sealed batches that wait for the uplink, oldest first, in a fixed buffer. When it is full the oldest
 * measurements go first, and audit events only to make room for newer ones. */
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
    size_t start;
    size_t end;
    bool oldest_in_flight; /* it may not be dropped */
};

void queue_init(struct queue *queue, struct arena *arena, size_t capacity);

/* Makes room for a batch, entering what it drops in the ledger, and returns where to put the batch's bytes.
 * NULL if it is the new batch that must go. Batches may move. */
uint8_t *queue_push(struct queue *queue, const struct batch_header *header, struct ledger *ledger);

/* NULL if the queue is empty. */
const uint8_t *queue_oldest(const struct queue *queue, struct batch_header *header);
void queue_pop(struct queue *queue);

static inline size_t queue_bytes(const struct queue *queue)
{
    return queue->end - queue->start;
}
