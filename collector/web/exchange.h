/* One HTTP request and its answer. It starts on one of the server's threads, and may wait, suspended, while a
 * worker fills in the answer. */
#pragma once

#include <microhttpd.h>

#include "collector/access/credential.h"
#include "collector/ingest/submission.h"
#include "collector/orders/deletion.h"
#include "collector/orders/order_request.h"
#include "collector/query/query.h"
#include "collector/web/answer_room.h"
#include "collector/web/traffic.h"

struct exchange {
    enum route route;
    int64_t begun_ns;
    struct MHD_Connection *connection;
    struct exchange *next; /* in a work queue */
    struct credential credential;

    struct buffer body;
    size_t body_received; /* more than the body's size, if that was refused while it came */
    struct clock_reading clock;
    struct submission submission;

    struct deletion deletion;
    struct order_request order;
    struct buffer record; /* its batch */

    const struct query_kind *kind;
    struct request request;
    int socket;               /* for the worker to watch */
    struct answer_room *room; /* in which the answer has a place until it is read, or NULL */
    size_t room_bytes;

    unsigned status; /* 0 until there is an answer */
    const char *content_type;
    unsigned retry_after_s; /* with 429 and 503; 0 for the usual wait */
    bool closes;            /* the connection, after the answer */
    struct buffer answer;
    struct buffer note; /* for the header Perfmote-Note */
    char refused[9];    /* for Perfmote-Refused, or empty */
};

/* NULL if the request lacks it. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* Content-Length, or 0. */
uint64_t exchange_stated_bytes(const struct exchange *exchange);

/* Applies the URL's parameters as flags. False if it has had to refuse one. */
bool exchange_read_parameters(struct exchange *exchange, const struct flag *flags, void *target);

/* The client's address, in numbers. */
void exchange_address(const struct exchange *exchange, char address[64]);

/* Who asks, for the audit trail. */
const char *exchange_operator(const struct exchange *exchange, struct buffer *name);

/* Makes the answer one line of plain text. */
void exchange_refuse(struct exchange *exchange, unsigned status, const char *text);

enum MHD_Result exchange_send(struct exchange *exchange);
void exchange_free(struct exchange *exchange);
