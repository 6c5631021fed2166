/* `query fleet`: each device's load and losses. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/query/profile_reader.h"
#include "common/clock.h"

/* Loads are taken from the end of the range, as far back as this much device time reaches. */
#define LOAD_DEVICE_NS (80000 * NS_PER_S)

int64_t query_load_window_ns(const struct roster *roster)
{
    return GREATER(LOAD_DEVICE_NS / GREATER(roster->device_count, 1), roster->longest_span_ns / 2 * 3);
}

static void read_loads(struct query *query, struct series *series)
{
    struct request request = *query->request;
    struct roster recent = *query->roster;
    struct query part = *query;
    part.request = &request;
    part.roster = &recent;
    request.idle = false;
    int64_t end_ns = LESSER(recent.extent.end_ns, clock_ns(CLOCK_REALTIME));

    recent.selection.from_ns = GREATER(recent.selection.from_ns, end_ns - query_load_window_ns(&recent));
    /* The window is long enough for the slowest box to have a batch in it. Each needs no more than that one.
     */
    recent.runs = must_allocate(recent.run_count, sizeof(*recent.runs));
    for (size_t i = 0; i < recent.run_count; i++) {
        struct run *run = memcpy(&recent.runs[i], &query->roster->runs[i], sizeof(*run));
        if (run->extent.end_ns <= end_ns && !run->time_uncertain)
            run->from_ns = LESSER(end_ns - LOAD_DEVICE_NS / GREATER(recent.device_count, 1),
                                  run->extent.end_ns - COVERAGE_JITTER_NS);
    }
    query_read_loads(&part, series, 0);
    free(recent.runs);
}

json_t *query_load_fields(struct main_event load)
{
    struct covered covered = load.point->covered;
    return json_pack("{sf ss ss sI sI}", "load",
                     event_load(load.name, series_point_weight(load.point), covered.ns), "unit",
                     event_unit(load.name), "event", load.name, "device_ns", (json_int_t)covered.ns,
                     "lost_ns", (json_int_t)covered.lost_ns);
}

void query_fleet(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"LOAD", "load"},
        {"UNIT", "unit"},
        {"EVENT", "event"},
        {"OVER", "device_ns"},
        {"SEEN", "samples_seen"},
        {"DROPPED", "samples_dropped"},
        {"MISSING", "batches_missing"},
        {"EVENTS DROPPED", "events_dropped"},
        {"UNCLEAN", "runs_unclean"},
        {0},
    };
    if (query->request->by) {
        query_fleet_by_label(query);
        return;
    }
    struct fleet_books books = books_read(query->roster);
    struct series series = {.by_device = true};
    struct covered covered = {0};
    struct extent extent = {0};
    read_loads(query, &series);
    struct main_event *loads =
        series_main_events(&series, query->roster->device_count, query->request->event);
    json_t *rows = json_array();
    for (uint32_t i = 0; i < books.count; i++) {
        const struct device_books *device = &books.devices[i];
        if (!device->health.runs)
            continue;
        json_t *row = json_pack("{ss}", "device", device->device);
        if (loads[i].name) {
            json_object_update_new(row, query_load_fields(loads[i]));
            covered_add(&covered, loads[i].point->covered);
        }
        json_object_update_new(row, query_loss_fields(&device->health));
        query_mark_covered(query, row, device->extent);
        extent_add(&extent, device->extent);
        json_array_append_new(rows, row);
    }
    if (request_sorts_by(query->request, "load") || request_sorts_by(query->request, "losses"))
        rows_rank(rows, 0, request_sorts_by(query->request, "load") ? "load" : "samples_dropped");
    (query->request->has_limit ? query_write_ranked : query_write_rows)(query, rows, columns,
                                                                        "No device matches.");
    query_note_lost_time(query, covered);
    query_note_covered(query, "The answer", extent);
    free(loads);
    series_free(&series);
    books_free(&books);
}
