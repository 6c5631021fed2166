/* `query timeline`: the load of the average selected device, step by step. A batch counts whole in the step
 * in which it ends, with its samples and its time alike. */
#include <stdlib.h>

#include "collector/base/timestamp.h"
#include "collector/query/profile_reader.h"
#include "collector/query/seconds.h"

static int by_step(const void *left, const void *right, void *points)
{
    const struct series_place *a = dictionary_key(points, *(const uint32_t *)left);
    const struct series_place *b = dictionary_key(points, *(const uint32_t *)right);
    return ORDER(a->step_ns, b->step_ns);
}

static json_t *describe(const struct series_point *point, const char *event)
{
    static const char *const names[LAYERS] = {"user", "kernel", "softirq", "irq"};
    int64_t device_ns = point->covered.ns;
    json_t *row = json_pack("{ss sI sI ss ss sI}", "time", timestamp_format(point->extent.start_ns).text,
                            "span_ns", (json_int_t)(point->extent.end_ns - point->extent.start_ns),
                            "device_ns", (json_int_t)device_ns, "event", event, "unit", event_unit(event),
                            "samples", (json_int_t)point->samples);
    for (size_t i = 0; i < LAYERS; i++)
        json_object_set_new(row, names[i], json_real(event_load(event, point->weights[i], device_ns)));
    json_object_update_new(row, json_pack("{sf sI sb}", "load",
                                          event_load(event, series_point_weight(point), device_ns), "lost_ns",
                                          (json_int_t)point->covered.lost_ns, "time_uncertain",
                                          point->time_uncertain));
    return row;
}

static void write_steps(struct query *query, const struct series *loads, const char *event)
{
    static const struct column columns[] = {
        {"TIME", "time"}, {"SPAN", "span_ns"},  {"SAMPLED", "device_ns"}, {"LOAD", "load"},
        {"USER", "user"}, {"KERNEL", "kernel"}, {"SOFTIRQ", "softirq"},   {"IRQ", "irq"},
        {"UNIT", "unit"}, {"EVENT", "event"},   {"MARK", "mark"},         {0},
    };
    json_t *rows = json_array();
    uint32_t *order = dictionary_sorted(&loads->points, by_step, (void *)&loads->points);
    for (uint32_t i = 0; i < dictionary_count(&loads->points); i++) {
        const struct series_place *place = dictionary_key(&loads->points, order[i]);
        const struct series_point *point = dictionary_value(&loads->points, order[i]);
        if (!point->covered.ns || strcmp(dictionary_key(&loads->events, place->event), event) != 0)
            continue;
        json_t *row = describe(point, event);
        if (query->request->format == FORMAT_TOP && (point->time_uncertain || point->covered.lost_ns))
            json_object_set_new(row, "mark",
                                json_string(point->time_uncertain ? "time_uncertain" : "samples_lost"));
        json_array_append_new(rows, row);
    }
    query_write_rows(query, rows, columns, "No sample matches.");
    free(order);
}

/* No step is shorter than the roll-ups that the store has to use. */
void query_timeline(struct query *query)
{
    if (query_seconds(query))
        return;
    struct series loads = {0};
    int64_t step_ns = 0;
    for (int64_t least_ns = query->request->step_ns ? query->request->step_ns
                                                    : query_usual_step(query->roster);
         least_ns > step_ns;) {
        series_free(&loads);
        step_ns = least_ns;
        least_ns = query_read_loads(query, &loads, step_ns).grain_ns;
    }
    struct series events = series_by_event(&loads);
    const char *event = query->request->event ? query->request->event : series_main_event(&events, NULL);
    write_steps(query, &loads, event);
    int64_t dropped = query->request->format == FORMAT_TOP ? query_samples_dropped(query, event) : 0;
    if (dropped)
        query_note(query, "%lld samples of these devices were dropped; `query health` says why.",
                   (long long)dropped);
    if (query->request->format == FORMAT_TOP && query->roster->longest_span_ns > 2 * step_ns)
        query_note(
            query,
            "A line is no shorter than its batches. Only the load of whole CPUs is known for each second.");
    query_note_other_events(query, &events, event);
    query_note_lost_time(query, series_find(&events, 0, event).covered);
    series_free(&events);
    series_free(&loads);
}
