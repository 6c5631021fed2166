/* Reads the figures of what a query selects. */
#pragma once

#include "collector/model/figure_sums.h"
#include "collector/query/query.h"

#define EACH_BATCH INT64_C(-1)

struct figure_scan {
    uint64_t wanted;
    int64_t step_ns; /* 0 for the whole range, or EACH_BATCH */
    bool pooled;     /* the devices are summed, and the visitor's run is NULL */
    /* For each device that has a batch, with one of its runs. */
    void (*visit)(void *context, const struct run *run, const struct figure_sums *sums);
    void *context;
};

struct scanned query_read_figures(struct query *query, struct figure_scan scan);

/* A line that starts with its device, which is null if they are pooled. */
json_t *query_device_row(const struct run *run);

/* The fields of a line of `vitals`, from the box's own figures. */
json_t *query_vital_fields(const struct figure_row *row);

/* These give the lines of their kinds, as an array that the caller releases. */
json_t *query_packet_rows(struct query *query);
json_t *query_drop_rows(struct query *query);
