/* POST /api/v1/delete. It may take long, so one of the queries' workers does it. */
#pragma once

#include "collector/web/exchange.h"

/* False if it has refused the request. */
bool delete_route_read(struct exchange *exchange);

void delete_route_answer(struct exchange *exchange, const struct store_place *place);
