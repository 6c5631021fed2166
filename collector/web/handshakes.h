/* Suspends a connection while its TLS handshake waits for the client. libmicrohttpd 0.9.75 would otherwise
 * try it again without a pause, and one box on a slow link would cost a whole CPU. */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <pthread.h>

#include "common/error.h"

struct handshakes {
    pthread_mutex_t lock;
    int epoll_fd; /* readable when there is a connection to resume */
    unsigned suspended;
    bool closed;
};

/* One connection's, zeroed at first. It must last as long as the connection does. */
struct handshake {
    struct handshakes *all;
    struct MHD_Connection *connection;
    int fd;
    _Atomic bool suspended;
    bool finished;
};

int handshakes_open(struct handshakes *handshakes, struct error *error);
void handshakes_follow(struct handshakes *handshakes, struct handshake *handshake,
                       struct MHD_Connection *connection, gnutls_session_t session);

/* Resumes those whose sockets have something to read, or have been shut down. */
void handshakes_resume(struct handshakes *handshakes);

/* Suspends no more. Returns whether any is still suspended, which libmicrohttpd does not allow as
 * it stops. */
bool handshakes_wind_down(struct handshakes *handshakes);
