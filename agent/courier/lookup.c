#include "agent/courier/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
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

/* Some C libraries, asked for the family that the file lacks, would go on to the name server. */
static bool is_in_hosts_file(const char *host)
{
    struct lines lines;
    bool listed = false;
    lines_open(&lines, "/etc/hosts");
    for (char *line; !listed && (line = lines_next(&lines));) {
        line[strcspn(line, "#")] = '\0';
        for (const char *word; !listed && (word = strsep(&line, " \t\r"));)
            listed = strcmp(word, host) == 0;
    }
    lines_close(&lines);
    return listed;
}

static void resolve(struct name_query *query, int flags)
{
    const struct addrinfo hints = {.ai_family = query->family, .ai_socktype = SOCK_STREAM, .ai_flags = flags};
    struct addrinfo *list;
    query->failure = getaddrinfo(query->host, query->port, &hints, &list);
    if (query->failure)
        return;
    /* Neither family may crowd the other out, since a box often has a route for only one. */
    size_t of_family[2] = {0};
    for (const struct addrinfo *at = list; at; at = at->ai_next)
        if (of_family[at->ai_family == AF_INET6]++ < COUNT_OF(query->found) / 2)
            memcpy(&query->found[query->found_count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(list);
}

static void *work(void *context)
{
    struct name_query *query = context;
    uint8_t byte;
    /* Asking without waiting would not do: only a wait makes the kernel go and find entropy. */
    if (query->lacks_entropy && getrandom(&byte, 1, 0) == 1)
        query->lacks_entropy = false;
    resolver_marks = &query->marks;
    resolve(query, 0);
    query->ended = true;
    eventfd_write(query->done_fd, 1);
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

void lookup_init(struct lookup *lookup, const struct route *route)
{
    *lookup = (struct lookup){.route = route, .done_fd = -1};
}

static const struct url *first_hop(const struct route *route)
{
    return route->proxy.url.host[0] ? &route->proxy.url : &route->collector;
}

static int family_of(const struct lookup *lookup, const struct name_query *query)
{
    if (lookup->query_count == 1)
        return AF_UNSPEC;
    return query == lookup->queries ? AF_INET : AF_INET6;
}

static int start(struct lookup *lookup, struct name_query *query, struct error *error)
{
    const struct route *route = lookup->route;
    const struct url *peer = first_hop(route);
    uint8_t bytes[16];
    *query = (struct name_query){.marks = route->marks, .family = family_of(lookup, query)};
    memcpy(query->host, peer->host, sizeof(query->host));
    memcpy(query->port, peer->port, sizeof(query->port));
    query->lacks_entropy = route->collector.secure && getrandom(bytes, 1, GRND_NONBLOCK) != 1;
    if (!query->lacks_entropy && url_address(peer->host, bytes)) {
        resolve(query, AI_NUMERICHOST);
        return 0;
    }
    int result = try_marks(&route->marks, error);
    if (result < 0)
        return result;
    if (query->marks.device[0] && !name_servers_are_remote())
        query->marks.device[0] = '\0';
    if (lookup->done_fd < 0)
        lookup->done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    query->done_fd = lookup->done_fd;
    int failure = lookup->done_fd < 0 ? errno : pthread_create(&query->thread, NULL, work, query);
    if (failure)
        return error_set(error, ENOMEM, "cannot start to resolve %s: %s", peer->host, strerror(failure));
    query->running = true;
    return 0;
}

/* Joins the threads that have ended. */
static void collect(struct lookup *lookup)
{
    eventfd_t count;
    if (lookup->done_fd < 0)
        return;
    eventfd_read(lookup->done_fd, &count);
    bool any_runs = false;
    for (struct name_query *query = lookup->queries; query < lookup->queries + COUNT_OF(lookup->queries);
         query++) {
        if (query->running && query->ended) {
            pthread_join(query->thread, NULL);
            query->running = false;
        }
        any_runs |= query->running;
    }
    if (!any_runs)
        file_close(&lookup->done_fd);
}

int lookup_begin(struct lookup *lookup, struct error *error)
{
    const struct url *peer = first_hop(lookup->route);
    bool is_known_here = url_address(peer->host, (uint8_t[16]){0}) || is_in_hosts_file(peer->host);
    lookup->query_count = is_known_here ? 1 : COUNT_OF(lookup->queries);
    int result = 0;
    for (struct name_query *query = lookup->queries;
         query < lookup->queries + lookup->query_count && result == 0; query++) {
        if (!query->running) {
            result = start(lookup, query, error);
            continue;
        }
        /* A reload may have come in between. */
        query->unwanted |= strcmp(query->host, peer->host) != 0 || strcmp(query->port, peer->port) != 0 ||
                           query->family != family_of(lookup, query);
    }
    return result;
}

/* The families take turns, so that one without a working route does not hold the other up for long. */
static struct name_query *next_to_take_from(struct lookup *lookup)
{
    struct name_query *next = NULL;
    for (struct name_query *query = lookup->queries; query < lookup->queries + lookup->query_count; query++)
        if (!query->running && !query->unwanted && query->taken_count < query->found_count &&
            (!next || query->taken_count < next->taken_count))
            next = query;
    return next;
}

bool lookup_has_address(struct lookup *lookup)
{
    collect(lookup);
    return next_to_take_from(lookup);
}

int lookup_take(struct lookup *lookup, struct sockaddr_in6 *address, struct error *error)
{
    collect(lookup);
    bool awaited = false;
    for (struct name_query *query = lookup->queries; query < lookup->queries + lookup->query_count; query++) {
        int result = query->unwanted && !query->running ? start(lookup, query, error) : 0;
        if (result < 0)
            return result;
        awaited |= query->running;
    }
    struct name_query *next = next_to_take_from(lookup);
    if (next) {
        *address = next->found[next->taken_count++];
        return 0;
    }
    if (awaited)
        return -EAGAIN;
    /* Few names have an AAAA, so what became of the A says more. */
    int failure = lookup->queries[0].failure;
    return error_set(error, EHOSTUNREACH, "cannot resolve %s: %s", first_hop(lookup->route)->host,
                     gai_strerror(failure ? failure : EAI_NONAME));
}

int lookup_explain_wait(const struct lookup *lookup, struct error *error)
{
    if (lookup->queries[0].lacks_entropy)
        return error_set(error, ETIMEDOUT, "TLS is waiting for the kernel to gather entropy");
    return error_set(error, ETIMEDOUT, "cannot resolve %s: no answer in time",
                     first_hop(lookup->route)->host);
}

void lookup_end(struct lookup *lookup)
{
    collect(lookup);
    for (size_t i = 0; i < COUNT_OF(lookup->queries); i++)
        lookup->queries[i].unwanted = true;
}
