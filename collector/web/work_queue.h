/* Hands exchanges from the server's threads to those that use the store. */
#pragma once

#include <pthread.h>

#include "collector/web/exchange.h"

struct work_queue {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct exchange *first;
    struct exchange *last;
    size_t length;
    size_t capacity;
    bool closed;
};

void work_queue_init(struct work_queue *queue, size_t capacity);

/* If the queue is full or closed, it returns false and gives the exchange a refusal that asks for a retry. */
bool work_queue_has_room(struct work_queue *queue, struct exchange *exchange);

/* Suspends the exchange's connection and queues it, or refuses in the same way. */
bool work_queue_offer(struct work_queue *queue, struct exchange *exchange);

/* Waits for an exchange, or for a list of all that are there. NULL once the queue is closed and empty. */
struct exchange *work_queue_take(struct work_queue *queue, bool all);

/* Gives a list back to the server, which may free each exchange at once. */
void work_queue_finish(struct exchange *list);
void work_queue_close(struct work_queue *queue);
