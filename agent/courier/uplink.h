/* POSTs one batch at a time to the collector over a kept connection, without ever blocking. */
#pragma once

#include "agent/courier/connection.h"
#include "agent/courier/http_answer.h"
#include "common/arena.h"

enum uplink_progress {
    UPLINK_WAITING,
    UPLINK_ANSWERED,
    UPLINK_FAILED,
};

struct uplink {
    const struct route *route;
    char boot_id[33];
    struct connection connection;
    bool reused; /* the connection has carried an earlier batch */
    bool active;
    int64_t deadline_ns;
    uint64_t wire_bytes; /* all that the sockets have carried, both ways */
    char *head;
    size_t head_size;
    size_t sent;
    int unsent; /* in the kernel, when the deadline was set */
    uint8_t *received;
    size_t received_size;
};

/* The route is NULL if the arena only counts. After it has changed, call uplink_close. */
void uplink_init(struct uplink *uplink, struct arena *arena, const struct route *route);

/* Starts a POST if none is under way, and takes it as far as it can go. Call it again, with the same batch
 * wherever that now lies, when uplink_poll's descriptor is ready or deadline_ns has come. The body of a
 * refusal is fit to quote. */
enum uplink_progress uplink_post(struct uplink *uplink, const uint8_t *batch, size_t size,
                                 struct http_answer *answer, struct error *error);

/* A remedy to append to the report of an answer with this status, or "". */
const char *uplink_advice(const struct uplink *uplink, int status);

struct pollfd uplink_poll(const struct uplink *uplink);
void uplink_close(struct uplink *uplink);
