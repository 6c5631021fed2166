/* Does the two waits that cannot be polled, in a thread that lasts as long as they do: resolving a name, and
 * on a box that has just booted, the kernel's gathering enough entropy for TLS. */
#pragma once

#include <netinet/in.h>
#include <pthread.h>

#include "agent/courier/route.h"

struct addresses {
    struct sockaddr_in6 at[8]; /* large enough for either family */
    size_t count;
};

/* While it runs, all but `running`, `done_fd` and `thread` are the thread's to write. */
struct lookup {
    bool running;
    int done_fd;
    pthread_t thread;
    char host[sizeof(((struct url *)0)->host)];
    char port[sizeof(((struct url *)0)->port)];
    struct socket_marks marks;
    _Atomic bool lacks_entropy;
    int failure; /* from getaddrinfo */
    struct addresses found;
};

/* Returns 0 with the addresses, -EAGAIN to be called again when done_fd is readable, or another negative
 * errno. A caller may give up waiting: the next call takes over the same lookup. */
int lookup_advance(struct lookup *lookup, const struct route *route, struct addresses *addresses,
                   struct error *error);

/* Puts a socket on the management network. */
int lookup_mark_socket(int fd, int family, const struct socket_marks *marks, struct error *error);
