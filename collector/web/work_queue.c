#include "collector/web/work_queue.h"

void work_queue_init(struct work_queue *queue, size_t capacity)
{
    *queue = (struct work_queue){
        .lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER, .capacity = capacity};
}

static bool has_room(const struct work_queue *queue, struct exchange *exchange)
{
    if (queue->closed)
        exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                        "the collector is stopping; try again shortly");
    else if (queue->length >= queue->capacity)
        exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                        "the collector is overloaded; try again shortly");
    return !exchange->status;
}

bool work_queue_has_room(struct work_queue *queue, struct exchange *exchange)
{
    pthread_mutex_lock(&queue->lock);
    bool room = has_room(queue, exchange);
    pthread_mutex_unlock(&queue->lock);
    return room;
}

bool work_queue_offer(struct work_queue *queue, struct exchange *exchange)
{
    pthread_mutex_lock(&queue->lock);
    bool taken = has_room(queue, exchange);
    if (taken) {
        MHD_suspend_connection(exchange->connection);
        *(queue->first ? &queue->last->next : &queue->first) = exchange;
        queue->last = exchange;
        queue->length++;
        pthread_cond_signal(&queue->filled);
    }
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

struct exchange *work_queue_take(struct work_queue *queue, bool all)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->closed)
        pthread_cond_wait(&queue->filled, &queue->lock);
    struct exchange *taken = queue->first;
    if (taken) {
        queue->first = all ? NULL : taken->next;
        queue->length = all ? 0 : queue->length - 1;
        taken->next = all ? taken->next : NULL;
    }
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

void work_queue_finish(struct exchange *list)
{
    while (list) {
        struct MHD_Connection *connection = list->connection;
        list = list->next;
        MHD_resume_connection(connection);
    }
}

void work_queue_close(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->filled);
    pthread_mutex_unlock(&queue->lock);
}
