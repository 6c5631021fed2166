#include "agent/courier/queue.h"

#include <string.h>

void queue_init(struct queue *queue, struct arena *arena, size_t capacity)
{
    *queue = (struct queue){.bytes = arena_take(arena, capacity), .capacity = capacity};
}

static size_t header_at(const struct queue *queue, size_t offset, struct batch_header *header)
{
    struct error ignored;
    batch_peek(header, queue->bytes + offset, queue->end - offset, &ignored);
    return batch_bytes(header);
}

static bool drop_oldest_of(struct queue *queue, enum batch_class class, struct ledger *ledger)
{
    struct batch_header header;
    for (size_t offset = queue->start, size; offset < queue->end; offset += size) {
        size = header_at(queue, offset, &header);
        if (header.class != class || (offset == queue->start && queue->oldest_in_flight))
            continue;
        ledger_drop(ledger, &header, DROP_QUEUE_FULL);
        memmove(queue->bytes + queue->start + size, queue->bytes + queue->start, offset - queue->start);
        queue->start += size;
        return true;
    }
    return false;
}

uint8_t *queue_push(struct queue *queue, const struct batch_header *header, struct ledger *ledger)
{
    size_t size = batch_bytes(header);
    size_t limit = queue->capacity - (header->flags & BATCH_CLOSING ? 0 : QUEUE_CLOSING_RESERVE);
    while (queue_bytes(queue) + size > limit) {
        /* A symbol table can be asked for again, so it displaces nothing. */
        bool made_room = size <= limit && header->class != BATCH_SYMBOLS &&
                         (drop_oldest_of(queue, BATCH_MEASUREMENTS, ledger) ||
                          (header->class == BATCH_EVENTS && drop_oldest_of(queue, BATCH_EVENTS, ledger)));
        if (!made_room) {
            ledger_drop(ledger, header, DROP_QUEUE_FULL);
            return NULL;
        }
    }
    if (queue->end + size > queue->capacity || queue->start == queue->end) {
        memmove(queue->bytes, queue->bytes + queue->start, queue_bytes(queue));
        queue->end -= queue->start;
        queue->start = 0;
    }
    queue->end += size;
    return queue->bytes + queue->end - size;
}

const uint8_t *queue_oldest(const struct queue *queue, struct batch_header *header)
{
    if (!queue_bytes(queue))
        return NULL;
    header_at(queue, queue->start, header);
    return queue->bytes + queue->start;
}

void queue_pop(struct queue *queue)
{
    struct batch_header header;
    queue->start += header_at(queue, queue->start, &header);
}
