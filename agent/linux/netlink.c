#include "agent/linux/netlink.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "agent/linux/small_file.h"

enum outcome {
    GOES_ON,
    ENDED,
    BROKEN,
};

int netlink_open(uint32_t groups)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){NETLINK_BUFFER_BYTES}, sizeof(int)) < 0 ||
                    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0))
        file_close(&fd);
    return fd;
}

static enum outcome visit_datagram(struct cursor datagram, bool *interrupted, netlink_visitor *visit,
                                   void *context)
{
    while (datagram.left) {
        struct nlmsghdr header;
        cursor_read(&datagram, &header, sizeof(header));
        size_t size = header.nlmsg_len - sizeof(header);
        struct cursor payload = cursor_over(cursor_take(&datagram, size), size);
        if (datagram.failed || header.nlmsg_type == NLMSG_ERROR)
            return BROKEN;
        *interrupted |= (header.nlmsg_flags & NLM_F_DUMP_INTR) != 0;
        if (header.nlmsg_type == NLMSG_DONE)
            return cursor_u32(&payload) ? BROKEN : ENDED;
        visit(context, header.nlmsg_type, payload);
        cursor_take(&datagram, LESSER(-size % NLMSG_ALIGNTO, datagram.left));
    }
    return GOES_ON;
}

/* Until the socket is empty. The kernel fills in the next part of a list as the last is read, so this never
 * has to wait. */
static enum outcome receive(int fd, uint8_t *buffer, netlink_visitor *visit, void *context)
{
    enum outcome outcome = GOES_ON;
    bool spoilt = false;
    for (ssize_t size; (size = recv(fd, buffer, NETLINK_BUFFER_BYTES, MSG_TRUNC)) > 0 || errno == ENOBUFS;
         errno = 0) {
        if (size < 0 || size > NETLINK_BUFFER_BYTES)
            spoilt = true;
        else
            outcome = visit_datagram(cursor_over(buffer, (size_t)size), &spoilt, visit, context);
        spoilt |= outcome == BROKEN;
    }
    return spoilt ? BROKEN : outcome;
}

bool netlink_drain(int fd, uint8_t *buffer, netlink_visitor *visit, void *context)
{
    return receive(fd, buffer, visit, context) != BROKEN;
}

bool netlink_list(int fd, uint16_t type, const void *request, size_t size, uint8_t *buffer,
                  netlink_visitor *visit, void *context)
{
    struct {
        struct nlmsghdr header;
        uint8_t payload[64];
    } message = {.header = {(uint32_t)NLMSG_LENGTH(size), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}};
    memcpy(message.payload, request, size);
    return send(fd, &message, message.header.nlmsg_len, 0) > 0 &&
           receive(fd, buffer, visit, context) == ENDED;
}

struct cursor netlink_attribute(struct cursor attributes, uint16_t type)
{
    while (attributes.left) {
        size_t size = cursor_u16(&attributes) - sizeof(struct nlattr);
        uint16_t found = cursor_u16(&attributes) & NLA_TYPE_MASK;
        const uint8_t *content = cursor_take(&attributes, size);
        if (found == type && !attributes.failed)
            return cursor_over(content, size);
        cursor_take(&attributes, -size % NLA_ALIGNTO);
    }
    return (struct cursor){0};
}

uint32_t netlink_u32(struct cursor attributes, uint16_t type)
{
    struct cursor content = netlink_attribute(attributes, type);
    return cursor_u32(&content);
}

const char *netlink_text(struct cursor attributes, uint16_t type)
{
    struct cursor content = netlink_attribute(attributes, type);
    return cursor_string(&content);
}
