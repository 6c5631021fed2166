/* A stream to the collector, made a step at a time so that nothing blocks: the name, each address in turn,
 * the proxy's tunnel, TLS.
 *
 * Calls return -EAGAIN to wait for connection_poll or the deadline. Any other failure has filled in the
 * error. */
#pragma once

#include <poll.h>

#include "agent/courier/lookup.h"
#include "agent/courier/tls.h"

/* Web application firewalls and some proxies turn away a request that has none. */
#define USER_AGENT_FIELD "User-Agent: perfmote/" PERFMOTE_VERSION "\r\n"

enum connection_stage {
    CONNECTION_CLOSED,
    CONNECTION_RESOLVING,
    CONNECTION_CONNECTING,
    CONNECTION_TUNNELLING,
    CONNECTION_SHAKING_HANDS,
    CONNECTION_OPEN,
};

struct connection {
    const struct route *route;
    enum connection_stage stage;
    int64_t deadline_ns; /* of the stage, until the connection is open */
    struct lookup lookup;
    int64_t lookup_deadline_ns;
    int64_t dial_deadline_ns;
    int dial_failure; /* the most telling errno of the addresses tried so far, or 0 */
    int fd;
    bool full; /* the socket took less than it was last offered */
    struct tls *tls;
    size_t scratch_used;
    size_t request_left; /* during a send: its bytes and those that follow it */
    uint64_t wire_bytes; /* both ways, over every connection so far */
};

void connection_init(struct connection *connection, const struct route *route);

/* Returns 0 once it is open. Until then the scratch space is its own. */
int connection_open(struct connection *connection, uint8_t *scratch, size_t capacity, struct error *error);
void connection_close(struct connection *connection);

struct pollfd connection_poll(const struct connection *connection);

/* Both return a count above 0. The peer's closing is -ECONNRESET. `following` is how many bytes will be sent
 * straight after these. */
ssize_t connection_send(struct connection *connection, const void *bytes, size_t size, size_t following,
                        struct error *error);
ssize_t connection_receive(struct connection *connection, void *bytes, size_t capacity, struct error *error);

/* What the kernel has taken, and the peer has not yet acknowledged. */
int connection_unsent_bytes(const struct connection *connection);
