/* Everything that the uplink needs to reach the collector, secrets included. The supervisor loads it, since
 * the courier may not be able to read the files, and sends a new one on SIGHUP. */
#pragma once

#include <net/if.h>

#include "agent/courier/credentials.h"
#include "agent/courier/proxy.h"

enum {
    ROUTE_TOKEN_BYTES = 2048
};

/* What puts a socket's packets on the management network. */
struct socket_marks {
    char device[IFNAMSIZ]; /* "" for any */
    uint8_t dscp;
};

/* As flags and the config file give it. */
struct route_request {
    char token_file[CREDENTIALS_PATH_BYTES];
    struct credential_files files;
    char proxy[PROXY_TEXT_BYTES];
    struct socket_marks marks;
};

/* The latest time that is known to have come, for a box whose clock may never have been set. */
struct known_time {
    int64_t wall_s;
    int64_t boot_s; /* when that was learnt */
    char source[128];
};

struct route {
    struct url collector;
    struct proxy proxy;
    struct socket_marks marks;
    uint64_t max_rate; /* bytes a second; 0 for no limit */
    struct known_time known;
    char token[ROUTE_TOKEN_BYTES];
    struct credentials credentials; /* last, since only the part in use is sent */
};

/* A collector without a host gives a route to nowhere. NULL on failure. */
struct route *route_load(const struct url *collector, const struct route_request *request, uint64_t max_rate,
                         struct error *error);
void route_free(struct route *route);

/* Over a socket that keeps messages apart. Neither waits. The receiver's route is replaced in place. */
int route_send(const struct route *route, int routes);
bool route_receive(struct route *route, int routes);

/* What routes, name lookups and TLS take from the budget, beyond the courier's arena. */
size_t route_budget_bytes(const struct url *collector);
