#include "agent/courier/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/files.h"
#include "common/text.h"

int __wrap_socket(int family, int type, int protocol);

/* The resolver makes its own sockets, and has no argument to say how. The shipped agent is linked with
 * --wrap. */
static _Thread_local const struct socket_marks *resolver_marks;

int __wrap_socket(int family, int type, int protocol)
{
    struct error ignored;
    int fd = (int)syscall(SYS_socket, family, type, protocol);
    if (fd >= 0 && resolver_marks && lookup_mark_socket(fd, family, resolver_marks, &ignored) < 0)
        file_close(&fd);
    return fd;
}

int lookup_mark_socket(int fd, int family, const struct socket_marks *marks, struct error *error)
{
    int class = marks->dscp << 2;
    /* An IPv6 socket can carry IPv4 too. */
    if (class &&
        (setsockopt(fd, IPPROTO_IP, IP_TOS, &class, sizeof(class)) < 0 ||
         (family == AF_INET6 && setsockopt(fd, IPPROTO_IPV6, IPV6_TCLASS, &class, sizeof(class)) < 0)))
        return error_set(error, errno, "cannot set --dscp: %m");
    if (marks->device[0] &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, marks->device, (socklen_t)strlen(marks->device)) < 0)
        return error_set(error, errno, "cannot bind to the device %s: %m. %s", marks->device,
                         errno == EPERM ? "--bind-device needs Linux 5.7"
                                        : "Bring it up, or correct --bind-device");
    return 0;
}

/* A socket that is bound to a device cannot reach a name server on the box itself. */
static bool name_servers_are_remote(void)
{
    struct lines lines;
    bool any = false;
    bool local = false;
    lines_open(&lines, "/etc/resolv.conf");
    for (char *line; (line = lines_next(&lines));) {
        const char *address = text_after(line, "nameserver");
        if (!address)
            continue;
        address += strspn(address, " \t");
        any = true;
        local |= text_after(address, "127.") || text_after(address, "::1") || text_after(address, "0.0.0.0");
    }
    lines_close(&lines);
    return any && !local;
}

static void resolve(struct lookup *lookup, int flags)
{
    struct addrinfo *list;
    struct addresses *found = &lookup->found;
    found->count = 0;
    lookup->failure = getaddrinfo(lookup->host, lookup->port,
                                  &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = flags}, &list);
    if (lookup->failure)
        return;
    /* Neither family may crowd the other out, since a box often has a route for only one. */
    size_t of_family[2] = {0};
    for (const struct addrinfo *at = list; at; at = at->ai_next)
        if (of_family[at->ai_family == AF_INET6]++ < COUNT_OF(found->at) / 2)
            memcpy(&found->at[found->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(list);
}

static void *work(void *context)
{
    struct lookup *lookup = context;
    struct socket_marks marks = lookup->marks;
    uint8_t byte;
    /* Asking without waiting would not do: only a wait makes the kernel go and find entropy. */
    if (lookup->lacks_entropy && getrandom(&byte, 1, 0) == 1)
        lookup->lacks_entropy = false;
    if (marks.device[0] && !name_servers_are_remote())
        marks.device[0] = '\0';
    resolver_marks = &marks;
    resolve(lookup, 0);
    resolver_marks = NULL;
    eventfd_write(lookup->done_fd, 1);
    return NULL;
}

/* The resolver would not say what was wrong with its socket. */
static int try_marks(const struct socket_marks *marks, struct error *error)
{
    int fd = marks->device[0] ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    int result = fd < 0 ? 0 : lookup_mark_socket(fd, AF_INET, marks, error);
    file_close(&fd);
    return result;
}

static int start(struct lookup *lookup, const struct route *route, const struct url *peer,
                 struct error *error)
{
    uint8_t bytes[16];
    memcpy(lookup->host, peer->host, sizeof(lookup->host));
    memcpy(lookup->port, peer->port, sizeof(lookup->port));
    lookup->marks = route->marks;
    lookup->lacks_entropy = route->collector.secure && getrandom(bytes, 1, GRND_NONBLOCK) != 1;
    if (!lookup->lacks_entropy && url_address(peer->host, bytes)) {
        resolve(lookup, AI_NUMERICHOST);
        return 0;
    }
    int result = try_marks(&route->marks, error);
    if (result < 0)
        return result;
    lookup->done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    int failure = lookup->done_fd < 0 ? errno : pthread_create(&lookup->thread, NULL, work, lookup);
    lookup->running = !failure;
    if (lookup->running)
        return -EAGAIN;
    file_close(&lookup->done_fd);
    return error_set(error, ENOMEM, "cannot start to resolve %s: %s", peer->host, strerror(failure));
}

int lookup_advance(struct lookup *lookup, const struct route *route, struct addresses *addresses,
                   struct error *error)
{
    const struct url *peer = route->proxy.url.host[0] ? &route->proxy.url : &route->collector;
    bool answered = false;
    if (lookup->running) {
        eventfd_t count;
        if (eventfd_read(lookup->done_fd, &count) < 0)
            return -EAGAIN;
        pthread_join(lookup->thread, NULL);
        file_close(&lookup->done_fd);
        lookup->running = false;
        /* A reload may have come in between. */
        answered = strcmp(lookup->host, peer->host) == 0 && strcmp(lookup->port, peer->port) == 0;
    }
    int result = answered ? 0 : start(lookup, route, peer, error);
    if (result < 0)
        return result;
    if (lookup->failure)
        return error_set(error, EHOSTUNREACH, "cannot resolve %s: %s", peer->host,
                         gai_strerror(lookup->failure));
    *addresses = lookup->found;
    return 0;
}
