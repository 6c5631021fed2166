/* The collector's HTTP server: checks who asks, and routes each request. */
#pragma once

#include "collector/web/batches_route.h"
#include "collector/web/peers.h"
#include "collector/web/query_route.h"

struct server {
    struct MHD_Daemon *daemon;
    struct access *access;
    struct server_limits limits;
    struct peers peers;
    struct handshakes handshakes;
    _Atomic int64_t refusal_logged_ns;
    int64_t started_ns;
    struct traffic traffic;
    struct batches_route batches;
    struct query_route queries;
    struct query_route scrapes; /* apart, so that no query holds up /metrics */
};

/* Takes over a socket that is listening. */
int server_start(struct server *server, int socket, const struct store_place *place, struct library *library,
                 struct access *access, const struct server_limits *limits, struct error *error);

/* Keeps the deadlines and the handshakes going, until the descriptor is readable. */
void server_run_until(struct server *server, int fd);

/* Answers what has been accepted, then stops. */
void server_stop(struct server *server);
