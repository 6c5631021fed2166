/* POST /api/v1/order. An order becomes a batch, which the writer of batches stores with the rest. */
#pragma once

#include "collector/web/exchange.h"

/* False if it has refused the request. */
bool order_route_read(struct exchange *exchange);

/* For the writer, before its write: gives the exchange a submission and the answer for when that is stored,
 * or refuses it. */
void order_route_prepare(struct exchange *exchange, struct store *store);
