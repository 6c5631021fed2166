/* The series of /metrics that come from boxes' figures. */
#pragma once

#include "collector/export/prometheus.h"
#include "collector/query/query.h"

/* The query's roster has one run of each device, and only its latest intervals. Returns how many series it
 * has left out. */
size_t scrape_figures(struct query *query, struct exposition *exposition);
