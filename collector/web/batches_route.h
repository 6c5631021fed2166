/* POST /v1/batches. The server's threads check batches; one writer commits all that are waiting in a single
 * transaction, and only then are they acknowledged. */
#pragma once

#include "collector/ingest/table_requests.h"
#include "collector/web/allowances.h"
#include "collector/web/server_limits.h"
#include "collector/web/work_queue.h"

struct batches_route {
    struct store *store;
    struct table_requests requests;
    struct given_orders orders;
    struct allowances allowances;
    struct work_queue queue;
    pthread_t writer;
    pthread_key_t unpacker; /* each server thread's own */
    _Atomic size_t held_bytes;
    /* Since the start. */
    _Atomic uint64_t stored;
    _Atomic uint64_t repeated;
    _Atomic uint64_t stored_bytes; /* of the requests that were acknowledged */
    _Atomic uint64_t commits;
    _Atomic uint64_t failed_commits;
    int64_t complained_ns; /* when the log last said that writes fail, or 0 */
};

int batches_route_start(struct batches_route *route, const struct store_place *place,
                        const struct server_limits *limits, struct error *error);

/* Finishes what is queued, and refuses what comes later. */
void batches_route_stop(struct batches_route *route);

/* Once no request can come. */
void batches_route_free(struct batches_route *route);

/* The steps of a request. Each may give the exchange an answer. */
void batches_route_begin(struct exchange *exchange);
void batches_route_receive(struct batches_route *route, struct exchange *exchange, const char *bytes,
                           size_t size);

/* Returns whether the exchange has been handed to the writer. */
bool batches_route_submit(struct batches_route *route, struct exchange *exchange);
void batches_route_forget(struct batches_route *route, const struct exchange *exchange);
