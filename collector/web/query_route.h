/* GET /api/v1/KIND. Queries run on threads and connections of their own, so they never hold up ingest. */
#pragma once

#include "collector/web/work_queue.h"

struct query_route {
    struct work_queue queue;
    struct query_worker {
        struct work_queue *queue;
        struct querier querier;
        pthread_t thread;
    } workers[2];
    size_t worker_count;
};

/* Stop it whatever the result. */
int query_route_start(struct query_route *route, const struct store_place *place, struct library *library,
                      struct error *error);
void query_route_stop(struct query_route *route);

/* Applies the URL's parameters to the exchange's request. If one is wrong, the exchange has an answer. */
bool query_route_read_parameters(struct exchange *exchange);

/* Returns whether the exchange has been handed to a worker; if not, it has an answer. */
bool query_route_submit(struct query_route *route, struct exchange *exchange, const char *kind);
