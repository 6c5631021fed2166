#include "collector/web/traffic.h"

#include <stdio.h>

void traffic_count(struct traffic *traffic, enum route route, unsigned status, int64_t spent_ns)
{
    traffic->answers[route][status % TRAFFIC_STATUSES]++;
    traffic->spent_ns[route] += (uint64_t)spent_ns;
}

void traffic_expose(const struct traffic *traffic, struct exposition *exposition)
{
    static const char *const names[ROUTE_COUNT] = {"unknown", "batches", "query", "metrics",
                                                   "healthz", "page",    "order", "delete"};
    static const struct family answers = {"collector_requests_total", "HTTP requests that were answered."};
    static const struct family spent = {"collector_request_seconds_total",
                                        "Time from the heads of requests to their answers."};
    for (size_t route = 0; route < ROUTE_COUNT; route++) {
        for (unsigned status = 0; status < TRAFFIC_STATUSES; status++) {
            uint64_t count = traffic->answers[route][status];
            if (!count)
                continue;
            char code[8];
            snprintf(code, sizeof(code), "%u", status);
            exposition_add(exposition, answers, LABELS("route", names[route], "code", code), (double)count);
        }
        exposition_add(exposition, spent, LABELS("route", names[route]),
                       (double)traffic->spent_ns[route] / NS_PER_S);
    }
}
