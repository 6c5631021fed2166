/* Does the two waits that cannot be polled, in threads that last as long as they do: resolving a name, and on
 * a box that has just booted, the kernel's gathering enough entropy for TLS.
 *
 * A and AAAA are asked for apart, and whichever is answered first can be used at once. Asked for both, the C
 * library gives neither if the name server refuses, ignores or denies one of them. */
#pragma once

#include <netinet/in.h>
#include <pthread.h>

#include "agent/courier/route.h"

/* One call of getaddrinfo. From `running` until `ended`, only its thread may touch the answer. */
struct name_query {
    bool running;  /* its thread has not been joined */
    bool unwanted; /* its answer, when it comes, is for a connection or a route of the past */
    _Atomic bool ended;
    _Atomic bool lacks_entropy;
    pthread_t thread;
    int done_fd;

    char host[sizeof(((struct url *)0)->host)];
    char port[sizeof(((struct url *)0)->port)];
    struct socket_marks marks;
    int family;

    int failure;                  /* from getaddrinfo */
    struct sockaddr_in6 found[8]; /* large enough for either family */
    uint8_t found_count;
    uint8_t taken_count;
};

struct lookup {
    const struct route *route;
    int done_fd; /* open while a query runs */
    struct name_query queries[2];
    size_t query_count; /* of those, how many this name needs */
};

void lookup_init(struct lookup *lookup, const struct route *route);

/* Asks for the addresses of the route's first hop. A query that the last attempt gave up waiting for is taken
 * over, so that a slow name server is heard in the end. */
int lookup_begin(struct lookup *lookup, struct error *error);

/* Whether an address that has not been taken yet has come in. */
bool lookup_has_address(struct lookup *lookup);

/* Returns 0 with the next address, -EAGAIN to be called again when done_fd is readable, or another negative
 * errno if there are no more. */
int lookup_take(struct lookup *lookup, struct sockaddr_in6 *address, struct error *error);

/* Says what lookup_take is waiting for, and returns -ETIMEDOUT. */
int lookup_explain_wait(const struct lookup *lookup, struct error *error);

/* An address has worked. What is still to come would be stale by the next connection. */
void lookup_end(struct lookup *lookup);

/* Puts a socket on the management network. */
int lookup_mark_socket(int fd, int family, const struct socket_marks *marks, struct error *error);
