#include "agent/courier/connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/courier/http_answer.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"

#define STAGE_NS (20 * NS_PER_S)
/* A lookup that takes longer goes on, for the next attempt to take over. */
#define LOOKUP_NS (6 * NS_PER_S)
/* For an address, while another is there to be tried. */
#define IMPATIENT_NS (4 * NS_PER_S)

void connection_init(struct connection *connection, const struct route *route)
{
    *connection = (struct connection){.route = route, .fd = -1};
    lookup_init(&connection->lookup, route);
}

void connection_close(struct connection *connection)
{
    tls_close(connection->tls);
    connection->tls = NULL;
    file_close(&connection->fd);
    connection->stage = CONNECTION_CLOSED;
    connection->full = false;
}

struct pollfd connection_poll(const struct connection *connection)
{
    if (connection->stage == CONNECTION_RESOLVING)
        return (struct pollfd){.fd = connection->lookup.done_fd, .events = POLLIN};
    /* A handshake that waits to write reads nothing meanwhile. */
    bool writes = connection->stage == CONNECTION_CONNECTING || connection->full;
    bool reads = connection->stage == CONNECTION_OPEN || !writes;
    return (struct pollfd){.fd = connection->fd,
                           .events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0))};
}

int connection_unsent_bytes(const struct connection *connection)
{
    int bytes = 0;
    ioctl(connection->fd, TIOCOUTQ, &bytes);
    return bytes;
}

static ssize_t send_plain(void *context, const void *bytes, size_t size)
{
    struct connection *connection = context;
    /* A request's head and its TLS records then share packets. */
    int more = connection->request_left > size && !connection->full ? MSG_MORE : 0;
    ssize_t sent = send(connection->fd, bytes, size, MSG_NOSIGNAL | more);
    connection->full = sent < 0 && errno == EAGAIN;
    connection->wire_bytes += (uint64_t)GREATER(sent, 0);
    return sent < 0 ? -errno : sent;
}

static ssize_t receive_plain(void *context, void *bytes, size_t capacity)
{
    struct connection *connection = context;
    ssize_t size = recv(connection->fd, bytes, capacity, 0);
    connection->wire_bytes += (uint64_t)GREATER(size, 0);
    return size < 0 ? -errno : size;
}

/* Puts the socket's own failures into words; TLS has done so for its own. */
static ssize_t worded(ssize_t result, struct error *error)
{
    if (result < 0 && result != -EAGAIN && result != -EPROTO)
        error_write(error, "%s", strerror((int)-result));
    return result;
}

ssize_t connection_send(struct connection *connection, const void *bytes, size_t size, size_t following,
                        struct error *error)
{
    connection->request_left = size + following;
    ssize_t sent =
        connection->tls ? tls_send(connection->tls, bytes, size, error) : send_plain(connection, bytes, size);
    connection->request_left = 0;
    return worded(sent, error);
}

ssize_t connection_receive(struct connection *connection, void *bytes, size_t capacity, struct error *error)
{
    ssize_t size = connection->tls ? tls_receive(connection->tls, bytes, capacity, error)
                                   : receive_plain(connection, bytes, capacity);
    return worded(size ? size : -ECONNRESET, error);
}

static void enter(struct connection *connection, enum connection_stage stage, int64_t time_ns)
{
    connection->stage = stage;
    connection->deadline_ns = monotonic_ns() + time_ns;
}

static bool is_late(const struct connection *connection)
{
    return monotonic_ns() >= connection->deadline_ns;
}

/* That the box has no route for a family must not hide what became of an address that it has one for. */
static int give_up_address(struct connection *connection, int failure)
{
    bool unroutable = failure == ENETUNREACH || failure == EADDRNOTAVAIL || failure == EAFNOSUPPORT;
    if (!connection->dial_failure || !unroutable)
        connection->dial_failure = failure;
    file_close(&connection->fd);
    connection->stage = CONNECTION_RESOLVING;
    connection->deadline_ns = connection->lookup_deadline_ns;
    return 0;
}

static int dial(struct connection *connection, const struct sockaddr_in6 *address, struct error *error)
{
    int family = address->sin6_family;
    connection->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0)
        return give_up_address(connection, errno);
    /* The end of a request must not wait for an acknowledgement of its start. */
    setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = lookup_mark_socket(connection->fd, family, &connection->route->marks, error);
    if (result < 0)
        return result;
    socklen_t size = family == AF_INET6 ? sizeof(*address) : sizeof(struct sockaddr_in);
    if (connect(connection->fd, (const struct sockaddr *)address, size) < 0 && errno != EINPROGRESS)
        return give_up_address(connection, errno == EAGAIN ? EADDRNOTAVAIL : errno);
    connection->dial_deadline_ns = monotonic_ns() + STAGE_NS;
    enter(connection, CONNECTION_CONNECTING, IMPATIENT_NS);
    return 0;
}

static int begin_lookup(struct connection *connection, struct error *error)
{
    enter(connection, CONNECTION_RESOLVING, LOOKUP_NS);
    connection->lookup_deadline_ns = connection->deadline_ns;
    connection->dial_failure = 0;
    return lookup_begin(&connection->lookup, error);
}

static int dial_next(struct connection *connection, struct error *error)
{
    struct sockaddr_in6 address;
    int result = lookup_take(&connection->lookup, &address, error);
    if (result == 0)
        return dial(connection, &address, error);
    if (result == -EAGAIN && !is_late(connection))
        return result;
    if (connection->dial_failure)
        return error_set(error, connection->dial_failure, "%s", strerror(connection->dial_failure));
    return result == -EAGAIN ? lookup_explain_wait(&connection->lookup, error) : result;
}

/* A slow connection is given up early only for the sake of another address. */
static bool keeps_dialling(struct connection *connection)
{
    if (!is_late(connection))
        return true;
    if (monotonic_ns() >= connection->dial_deadline_ns || lookup_has_address(&connection->lookup))
        return false;
    enter(connection, CONNECTION_CONNECTING, IMPATIENT_NS);
    return true;
}

static int begin_session(struct connection *connection, struct error *error)
{
    bool secure = connection->route->collector.secure;
    enter(connection, secure ? CONNECTION_SHAKING_HANDS : CONNECTION_OPEN, STAGE_NS);
    struct tls_transport transport = {send_plain, receive_plain, connection};
    return secure ? (int)worded(tls_open(&connection->tls, connection->route, transport, error), error) : 0;
}

/* A new socket has room for the whole request. */
static int ask_for_tunnel(struct connection *connection, char *text, size_t capacity, struct error *error)
{
    const struct url *url = &connection->route->collector;
    const char *credentials = connection->route->proxy.credentials;
    char target[sizeof(url->host) + 16];
    snprintf(target, sizeof(target), strchr(url->host, ':') ? "[%s]:%s" : "%s:%s", url->host, url->port);
    int size = snprintf(text, capacity, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n" USER_AGENT_FIELD "%s%s%s\r\n",
                        target, target, *credentials ? "Proxy-Authorization: Basic " : "", credentials,
                        *credentials ? "\r\n" : "");
    enter(connection, CONNECTION_TUNNELLING, STAGE_NS);
    connection->scratch_used = 0;
    return send_plain(connection, text, (size_t)size) == size ? 0 : (int)worded(-ECONNRESET, error);
}

static int finish_dialling(struct connection *connection, uint8_t *scratch, size_t capacity,
                           struct error *error)
{
    int failure = ETIMEDOUT;
    struct pollfd ready = connection_poll(connection);
    if (poll(&ready, 1, 0) > 0)
        getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    else if (keeps_dialling(connection))
        return -EAGAIN;
    if (failure)
        return give_up_address(connection, failure);
    lookup_end(&connection->lookup);
    return connection->route->proxy.url.host[0] ? ask_for_tunnel(connection, (char *)scratch, capacity, error)
                                                : begin_session(connection, error);
}

/* The far end says nothing until it is spoken to, so all that comes is the proxy's. */
static int await_tunnel(struct connection *connection, uint8_t *scratch, size_t capacity, struct error *error)
{
    ssize_t size = connection_receive(connection, scratch + connection->scratch_used,
                                      capacity - connection->scratch_used, error);
    if (size < 0)
        return (int)size;
    connection->scratch_used += (size_t)size;
    int status;
    enum http_progress progress = http_answer_status(&status, scratch, connection->scratch_used);
    if (progress == HTTP_INCOMPLETE && connection->scratch_used < capacity)
        return 0;
    if (progress != HTTP_COMPLETE)
        return error_set(error, EPROTO, "the proxy's answer is not HTTP");
    if (status == 407)
        return error_set(
            error, EACCES,
            "the proxy answered 407: it wants %s. Write USER:PASSWORD@ in its URL, in the config file or "
            "https_proxy",
            connection->route->proxy.credentials[0] ? "another password" : "a password");
    if (status / 100 != 2)
        return error_set(error, ECONNREFUSED,
                         "the proxy answered %d. It must reach the collector, and allow CONNECT to port %s",
                         status, connection->route->collector.port);
    return begin_session(connection, error);
}

static int shake_hands(struct connection *connection, struct error *error)
{
    int result = (int)worded(tls_shake_hands(connection->tls, error), error);
    if (result == 0)
        connection->stage = CONNECTION_OPEN;
    if (result == -ECONNRESET)
        error_write(
            error, "it hung up during the TLS handshake. It may want a client certificate, or not speak TLS");
    return result;
}

int connection_open(struct connection *connection, uint8_t *scratch, size_t capacity, struct error *error)
{
    int result = connection->stage == CONNECTION_CLOSED ? begin_lookup(connection, error) : 0;
    while (result == 0 && connection->stage != CONNECTION_OPEN) {
        if (connection->stage == CONNECTION_RESOLVING)
            result = dial_next(connection, error);
        else if (connection->stage == CONNECTION_CONNECTING)
            result = finish_dialling(connection, scratch, capacity, error);
        else if (is_late(connection))
            result = error_set(error, ETIMEDOUT, "%s timed out",
                               connection->tls ? "the TLS handshake" : "the request for a tunnel");
        else if (connection->stage == CONNECTION_TUNNELLING)
            result = await_tunnel(connection, scratch, capacity, error);
        else
            result = shake_hands(connection, error);
    }
    return result;
}
