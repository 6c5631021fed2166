/* POSTs one batch at a time to the collector over a kept connection, without ever blocking on the socket. */
#pragma once

#include <netinet/in.h>
#include <poll.h>

#include "agent/courier/http_answer.h"
#include "agent/courier/url.h"
#include "common/arena.h"

enum uplink_progress {
    UPLINK_WAITING,
    UPLINK_ANSWERED,
    UPLINK_FAILED,
};

struct uplink {
    const struct url *url;
    char boot_id[33];
    struct sockaddr_in6 addresses[4]; /* large enough for either family */
    size_t address_count;
    size_t next_address;
    int fd;
    bool reused; /* the connection has carried an earlier batch */
    bool active;
    int64_t deadline_ns;
    char head[768];
    size_t head_size;
    size_t body_size;
    size_t sent;
    uint8_t *received;
    size_t received_size;
};

void uplink_init(struct uplink *uplink, struct arena *arena, const struct url *url);

/* Starts a POST if none is under way, and takes it as far as it can go. Call it again, with the same batch
 * wherever that now lies, when uplink_poll's descriptor is ready or deadline_ns has come. */
enum uplink_progress uplink_post(struct uplink *uplink, const uint8_t *batch, size_t size,
                                 struct http_answer *answer, struct error *error);

struct pollfd uplink_poll(const struct uplink *uplink);
void uplink_close(struct uplink *uplink);
