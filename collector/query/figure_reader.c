#include "collector/query/figure_reader.h"

struct reader {
    struct figure_scan scan;
    struct figure_sums sums;
    const struct run *run;
};

static void finish(struct reader *reader)
{
    if (reader->run)
        reader->scan.visit(reader->scan.context, reader->scan.pooled ? NULL : reader->run, &reader->sums);
    figure_sums_free(&reader->sums);
}

static void add_batch(void *context, const struct scanned_batch *batch)
{
    struct reader *reader = context;
    int64_t step_ns = reader->scan.step_ns;
    if (!reader->scan.pooled && reader->run && reader->run->device_number != batch->run->device_number)
        finish(reader);
    reader->run = batch->run;
    figure_sums_add(&reader->sums, batch->body,
                    step_ns == EACH_BATCH ? batch->end_ns : time_floor(batch->end_ns, step_ns), batch->end_ns,
                    batch->time_uncertain);
}

struct scanned query_read_figures(struct query *query, struct figure_scan scan)
{
    struct reader reader = {scan, .sums.wanted = scan.wanted};
    struct scanned scanned = scan_roster(query->roster, &(struct scan){.step_ns = GREATER(scan.step_ns, 0),
                                                                       .finest = scan.step_ns == EACH_BATCH,
                                                                       .no_profiles = true,
                                                                       .batch = add_batch,
                                                                       .context = &reader});
    finish(&reader);
    return scanned;
}

json_t *query_device_row(const struct run *run)
{
    return json_pack("{ss?}", "device", run ? run->device : NULL);
}
