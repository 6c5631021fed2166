/* What an operator asks for. One table serves the command's flags and the route's parameters. */
#pragma once

#include "collector/orders/given.h"
#include "common/flags.h"

/* Zero-initialised, it asks for nothing. The device points at the argument that it came from. */
struct order_request {
    const char *device;
    json_t *labels;
    struct order order;
};

extern const struct flag order_flags[];

int order_request_check(const struct order_request *request, struct error *error);

/* Within a read of the store. Appends the batch that records the order to `batch`, and a line of JSON to
 * `answer`. Fails if no box is known that it would be for. */
int order_request_give(struct order_request *request, struct store *store, const char *operator_name,
                       struct buffer *batch, struct buffer *answer, struct error *error);
