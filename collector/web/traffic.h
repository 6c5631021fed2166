/* Counts the server's answers, for /metrics. Any thread may call. */
#pragma once

#include "collector/export/prometheus.h"

enum route {
    ROUTE_UNKNOWN,
    ROUTE_BATCHES,
    ROUTE_QUERY,
    ROUTE_METRICS,
    ROUTE_HEALTH,
    ROUTE_PAGE,
    ROUTE_ORDER,
    ROUTE_DELETE,
    ROUTE_COUNT,
};

enum {
    TRAFFIC_STATUSES = 600
};

/* Zero-initialised, it is ready. */
struct traffic {
    _Atomic uint64_t answers[ROUTE_COUNT][TRAFFIC_STATUSES];
    _Atomic uint64_t spent_ns[ROUTE_COUNT];
};

void traffic_count(struct traffic *traffic, enum route route, unsigned status, int64_t spent_ns);
void traffic_expose(const struct traffic *traffic, struct exposition *exposition);
