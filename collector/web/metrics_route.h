/* GET /metrics: the collector's own health, and then a query for that of the devices. */
#pragma once

#include "collector/web/server.h"

/* Returns whether the exchange has been handed to a worker; if not, it has an answer. */
bool metrics_route_submit(struct server *server, struct exchange *exchange);
