/* A TLS session over a socket that does not block. Its memory comes from the library pool.
 *
 * Each call returns -EAGAIN to wait for the socket, -EPROTO once it has written the error, or the socket's
 * own negative errno. */
#pragma once

#include <sys/types.h>

#include "agent/courier/route.h"

struct tls;

/* How the session reaches its socket. Both return a count or a negative errno. */
struct tls_transport {
    ssize_t (*send)(void *context, const void *bytes, size_t size);
    ssize_t (*receive)(void *context, void *bytes, size_t capacity);
    void *context;
};

/* The route must stay as it is until tls_close. Sets *tls even on failure. */
int tls_open(struct tls **tls, const struct route *route, struct tls_transport transport,
             struct error *error);
void tls_close(struct tls *tls);

int tls_shake_hands(struct tls *tls, struct error *error);

/* After -EAGAIN, the same bytes must be offered again. */
ssize_t tls_send(struct tls *tls, const void *bytes, size_t size, struct error *error);
ssize_t tls_receive(struct tls *tls, void *bytes, size_t capacity, struct error *error);
