#include "agent/courier/uplink.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/linux/files.h"
#include "common/clock.h"
#include "common/text.h"

#define STALL_NS (20 * NS_PER_S)

enum {
    ANSWER_BYTES = 14 * 1024
};

void uplink_init(struct uplink *uplink, struct arena *arena, const struct url *url)
{
    *uplink = (struct uplink){.url = url, .fd = -1, .received = arena_take(arena, ANSWER_BYTES)};
    uint8_t boot_id[16];
    file_boot_id(boot_id);
    text_to_hex(uplink->boot_id, boot_id, sizeof(boot_id));
}

void uplink_close(struct uplink *uplink)
{
    file_close(&uplink->fd);
    uplink->active = uplink->reused = false;
}

struct pollfd uplink_poll(const struct uplink *uplink)
{
    bool sending = uplink->sent < uplink->head_size + uplink->body_size;
    return (struct pollfd){.fd = uplink->active ? uplink->fd : -1,
                           .events = POLLIN | (sending ? POLLOUT : 0)};
}

static int resolve(struct uplink *uplink, struct error *error)
{
    struct addrinfo *list;
    int result = getaddrinfo(uplink->url->host, uplink->url->port,
                             &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (result != 0)
        return error_set(error, EHOSTUNREACH, "cannot resolve %s: %s", uplink->url->host,
                         gai_strerror(result));
    uplink->address_count = uplink->next_address = 0;
    for (const struct addrinfo *at = list; at && uplink->address_count < COUNT_OF(uplink->addresses);
         at = at->ai_next)
        memcpy(&uplink->addresses[uplink->address_count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(list);
    return 0;
}

static int connect_next(struct uplink *uplink)
{
    const struct sockaddr_in6 *address = &uplink->addresses[uplink->next_address++];
    socklen_t size = address->sin6_family == AF_INET6 ? sizeof(*address) : sizeof(struct sockaddr_in);
    uplink->fd = socket(address->sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (uplink->fd < 0 ||
        (connect(uplink->fd, (const struct sockaddr *)address, size) < 0 && errno != EINPROGRESS))
        return -errno;
    return 0;
}

/* The clock is read as late as can be, since the collector takes it for the time of arrival. */
static void write_head(struct uplink *uplink)
{
    const struct url *url = uplink->url;
    uplink->head_size = (size_t)snprintf(uplink->head, sizeof(uplink->head),
                                         "POST %s/v1/batches HTTP/1.1\r\nHost: %s\r\nContent-Length: %zu\r\n"
                                         "Perfmote-Clock: %s %" PRId64 " %" PRId64 "\r\n\r\n",
                                         url->prefix, url->authority, uplink->body_size, uplink->boot_id,
                                         clock_ns(CLOCK_BOOTTIME), clock_ns(CLOCK_REALTIME));
}

static int send_more(struct uplink *uplink, const uint8_t *batch)
{
    if (!uplink->sent)
        write_head(uplink);
    size_t of_head = LESSER(uplink->sent, uplink->head_size);
    size_t of_body = uplink->sent - of_head;
    if (of_body == uplink->body_size)
        return 0;
    struct iovec parts[] = {{uplink->head + of_head, uplink->head_size - of_head},
                            {(void *)(batch + of_body), uplink->body_size - of_body}};
    ssize_t size = sendmsg(uplink->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (size < 0)
        return errno == EAGAIN ? 0 : -errno;
    uplink->sent += (size_t)size;
    uplink->deadline_ns = monotonic_ns() + STALL_NS;
    return 0;
}

/* Returns 1 for a whole answer, 0 to wait, or a negative errno. A server may answer, and close, before it
 * has read the whole request. */
static int exchange(struct uplink *uplink, const uint8_t *batch, struct http_answer *answer)
{
    int failure = send_more(uplink, batch);
    ssize_t size =
        recv(uplink->fd, uplink->received + uplink->received_size, ANSWER_BYTES - uplink->received_size, 0);
    if (size <= 0 && !failure)
        failure = size == 0 ? -ECONNRESET : errno == EAGAIN ? 0 : -errno;
    uplink->received_size += (size_t)GREATER(size, 0);
    if (uplink->received_size) {
        bool ended = failure || uplink->received_size == ANSWER_BYTES;
        enum http_progress progress =
            http_answer_parse(answer, uplink->received, uplink->received_size, ended);
        if (progress != HTTP_INCOMPLETE)
            return progress == HTTP_COMPLETE ? 1 : -EPROTO;
    }
    return failure ? failure : monotonic_ns() >= uplink->deadline_ns ? -ETIMEDOUT : 0;
}

static int begin(struct uplink *uplink, size_t size)
{
    uplink->active = true;
    uplink->body_size = size;
    uplink->sent = uplink->received_size = 0;
    uplink->deadline_ns = monotonic_ns() + STALL_NS;
    return uplink->fd < 0 ? connect_next(uplink) : 0;
}

enum uplink_progress uplink_post(struct uplink *uplink, const uint8_t *batch, size_t size,
                                 struct http_answer *answer, struct error *error)
{
    for (bool needs_address = uplink->fd < 0;;) {
        if (needs_address && resolve(uplink, error) < 0)
            return UPLINK_FAILED;
        int result = uplink->active ? 0 : begin(uplink, size);
        if (result == 0)
            result = exchange(uplink, batch, answer);
        if (result == 0)
            return UPLINK_WAITING;
        if (result > 0) {
            uplink->active = false;
            uplink->reused = true;
            if (!answer->keep_alive || uplink->sent < uplink->head_size + size)
                uplink_close(uplink);
            return UPLINK_ANSWERED;
        }
        /* A kept connection may have been closed long ago, and a name may have another address. */
        needs_address = uplink->reused && !uplink->received_size;
        bool has_another = !uplink->sent && uplink->next_address < uplink->address_count;
        uplink_close(uplink);
        if (!needs_address && !has_another) {
            error_write(error, "%s: %s", uplink->url->authority,
                        result == -EPROTO ? "its answer is not HTTP" : strerror(-result));
            return UPLINK_FAILED;
        }
    }
}
