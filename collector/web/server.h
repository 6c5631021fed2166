/* The collector's HTTP server: routes each request. */
#pragma once

#include "collector/web/batches_route.h"
#include "collector/web/query_route.h"

struct server {
    struct MHD_Daemon *daemon;
    struct batches_route batches;
    struct query_route queries;
};

/* Takes over a socket that is listening. */
int server_start(struct server *server, int socket, const char *folder, struct error *error);

/* Answers what has been accepted, then stops. */
void server_stop(struct server *server);
