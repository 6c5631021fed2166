/* GET /api/v1/KIND. Queries run on threads and connections of their own, so they never hold up ingest. */
#pragma once

#include "collector/web/work_queue.h"

enum {
    QUERY_WORKERS_MAX = 2
};

struct query_route {
    const struct store_place *place;
    struct library *library;
    struct work_queue queue;
    struct answer_room answers;
    struct query_worker {
        struct query_route *route;
        struct querier querier;
        pthread_t thread;
    } workers[QUERY_WORKERS_MAX];
    size_t worker_count;
    _Atomic unsigned running;
    _Atomic uint64_t abandoned;
};

/* The place must outlast it. From here on it can be stopped, whatever the result of starting it. */
void query_route_init(struct query_route *route, const struct store_place *place, struct library *library);
int query_route_start(struct query_route *route, size_t workers, struct error *error);
void query_route_stop(struct query_route *route);

/* Applies the URL's parameters to the exchange's request. If one is wrong, the exchange has an answer. */
bool query_route_read_parameters(struct exchange *exchange);

/* Returns whether the exchange has been handed to a worker; if not, it has an answer. */
bool query_route_submit(struct query_route *route, struct exchange *exchange, const char *kind);

/* The same, for an exchange that has its kind and its request. */
bool query_route_offer(struct query_route *route, struct exchange *exchange);
