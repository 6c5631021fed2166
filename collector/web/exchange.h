/* One HTTP request and its answer. It starts on one of the server's threads, and may wait, suspended, while a
 * worker fills in the answer. */
#pragma once

#include <microhttpd.h>

#include "collector/ingest/submission.h"
#include "collector/query/query.h"

struct exchange {
    struct MHD_Connection *connection;
    struct exchange *next; /* in a work queue */

    struct buffer body;
    size_t body_received; /* more than the body's size, if that was refused while it came */
    struct clock_reading clock;
    struct submission submission;

    const struct query_kind *kind;
    struct request request;

    unsigned status; /* 0 until there is an answer */
    const char *content_type;
    struct buffer answer;
};

/* Makes the answer one line of plain text. */
void exchange_refuse(struct exchange *exchange, unsigned status, const char *text);

enum MHD_Result exchange_send(struct exchange *exchange);
void exchange_free(struct exchange *exchange);
