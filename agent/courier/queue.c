#include "agent/courier/queue.h"

#include <string.h>

void queue_init(struct queue *queue, struct arena *arena, size_t capacity)
{
    *queue = (struct queue){.bytes = arena_take(arena, capacity), .capacity = capacity};
}

static const uint8_t *batch_at(const struct queue *queue, size_t offset, struct batch_header *header)
{
    struct error ignored;
    if (offset >= queue->end)
        return NULL;
    batch_peek(header, queue->bytes + offset, queue->end - offset, &ignored);
    return queue->bytes + offset;
}

const uint8_t *queue_oldest(const struct queue *queue, struct batch_header *header)
{
    return batch_at(queue, queue->start, header);
}

const uint8_t *queue_oldest_idle(const struct queue *queue, struct batch_header *header)
{
    const uint8_t *oldest = queue_oldest(queue, header);
    return oldest && queue->oldest_in_flight ? batch_at(queue, queue->start + batch_bytes(header), header)
                                             : oldest;
}

void queue_remove(struct queue *queue, const uint8_t *batch)
{
    struct batch_header header;
    size_t offset = (size_t)(batch - queue->bytes);
    batch_at(queue, offset, &header);
    size_t size = batch_bytes(&header);
    memmove(queue->bytes + queue->start + size, queue->bytes + queue->start, offset - queue->start);
    queue->start += size;
}

static bool drop_oldest_of(struct queue *queue, enum batch_class class, struct ledger *ledger)
{
    struct batch_header header;
    const uint8_t *batch = queue_oldest_idle(queue, &header);
    while (batch && header.class != class)
        batch = batch_at(queue, (size_t)(batch - queue->bytes) + batch_bytes(&header), &header);
    if (!batch)
        return false;
    ledger_drop(ledger, &header, DROP_QUEUE_FULL);
    queue_remove(queue, batch);
    return true;
}

/* A symbol table can be asked for again, so it displaces nothing. */
static bool drop_for(struct queue *queue, enum batch_class incoming, struct ledger *ledger)
{
    static const enum batch_class ranks[] = {BATCH_MEASUREMENTS, BATCH_PROGRAMS, BATCH_EVENTS};
    for (size_t i = 0; i < COUNT_OF(ranks) && incoming != BATCH_SYMBOLS; i++) {
        if (drop_oldest_of(queue, ranks[i], ledger))
            return true;
        if (ranks[i] == incoming)
            break;
    }
    return false;
}

static size_t limit_for(const struct queue *queue, const struct batch_header *header)
{
    return queue->capacity - queue->lent - (header->flags & BATCH_CLOSING ? 0 : QUEUE_CLOSING_RESERVE);
}

bool queue_fits(const struct queue *queue, const struct batch_header *header)
{
    return queue_bytes(queue) + batch_bytes(header) <= limit_for(queue, header);
}

static void free_the_end(struct queue *queue, size_t size)
{
    if (queue->end + size <= queue->capacity - queue->lent && queue->start != queue->end)
        return;
    memmove(queue->bytes, queue->bytes + queue->start, queue_bytes(queue));
    queue->end -= queue->start;
    queue->start = 0;
}

uint8_t *queue_push(struct queue *queue, const struct batch_header *header, struct ledger *ledger)
{
    size_t size = batch_bytes(header);
    while (!queue_fits(queue, header)) {
        if (size > limit_for(queue, header) || !drop_for(queue, header->class, ledger)) {
            ledger_drop(ledger, header, DROP_QUEUE_FULL);
            return NULL;
        }
    }
    free_the_end(queue, size);
    queue->end += size;
    return queue->bytes + queue->end - size;
}

uint8_t *queue_lend(struct queue *queue, size_t size)
{
    if (queue_bytes(queue) + size + QUEUE_CLOSING_RESERVE > queue->capacity)
        return NULL;
    free_the_end(queue, size);
    queue->lent = size;
    return queue->bytes + queue->capacity - size;
}
