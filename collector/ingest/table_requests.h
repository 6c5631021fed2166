/* Decides which symbol tables to ask a box for: those that are richer than what is stored, and that no other
 * box has just been asked for. Nothing here is stored, since asking twice only costs bytes. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/ingest/submission.h"
#include "common/order.h"

struct table_requests {
    struct dictionary by_build_id;
    struct dictionary closed_runs; /* whose turns are over */
};

void table_requests_init(struct table_requests *requests);
void table_requests_free(struct table_requests *requests);

/* Writes the Acknowledgement for a submission that has been stored. The order may be NULL. */
void table_requests_acknowledge(struct table_requests *requests, struct store *store,
                                const struct submission *submission, int64_t now_ns,
                                const struct order *order, struct buffer *out);
