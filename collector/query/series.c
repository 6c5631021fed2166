/* `query series`: any generic series, over the range or step by step. */
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/base/timestamp.h"
#include "collector/query/query.h"

struct search {
    struct query *query;
    struct point_sums sums;
    const char *device; /* whose points are being summed */
    json_t *rows;
};

json_t *query_point_fields(const struct point_sums *sums, uint32_t number)
{
    const struct point_place *place = dictionary_key(&sums->points, number);
    const struct point_sum *sum = dictionary_value(&sums->points, number);
    const WireSeries *series = messages_get(&sums->series, place->series);
    const struct {
        const char *key;
        WireBytes text;
    } texts[] = {
        {"series", series->name}, {"subject", point_sums_subject(sums, place)}, {"unit", series->unit}};
    struct buffer text = {0};
    json_t *row = json_pack("{ss sI sf}", "time", timestamp_format(sum->end_ns).text, "covered_ns",
                            (json_int_t)sum->covered_ns, "value", sum->value);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_object_set_new(row, texts[i].key, json_string(box_text(&text, texts[i].text)));
    buffer_free(&text);
    if (series->rule != WIRE_RULE(ADD))
        json_object_update_new(row, json_pack("{ss sf sf}", "rule",
                                              series->rule == WIRE_RULE(GAUGE) ? "gauge" : "latest", "least",
                                              sum->least, "most", sum->most));
    else
        json_object_update_new(row, json_pack("{ss sf}", "rule", "add", "per_second", point_sum_rate(sum)));
    return row;
}

static int by_step(const void *left, const void *right, void *points)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    const struct point_place *a_place = dictionary_key(points, a);
    const struct point_place *b_place = dictionary_key(points, b);
    return a_place->step_ns != b_place->step_ns ? ORDER(a_place->step_ns, b_place->step_ns) : ORDER(a, b);
}

static void finish_device(struct search *search)
{
    const char *wanted = search->query->request->event;
    uint32_t *order = dictionary_sorted(&search->sums.points, by_step, &search->sums.points);
    for (uint32_t i = 0; i < dictionary_count(&search->sums.points); i++) {
        json_t *row = json_pack("{ss}", "device", search->device);
        json_object_update_new(row, query_point_fields(&search->sums, order[i]));
        if (!wanted || strcmp(json_string_value(json_object_get(row, "series")), wanted) == 0)
            json_array_append(search->rows, row);
        json_decref(row);
    }
    free(order);
    point_sums_free(&search->sums);
}

static void add_batch(void *context, const struct scanned_batch *batch)
{
    struct search *search = context;
    int64_t step_ns = search->query->request->step_ns;
    if (search->device != batch->run->device)
        finish_device(search);
    search->device = batch->run->device;
    point_sums_add(&search->sums, batch->body,
                   (struct point_place){.step_ns = step_ns ? batch->end_ns / step_ns : 0}, batch->end_ns);
}

void query_series(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
        {"DEVICE", "device"},
        {"SERIES", "series"},
        {"SUBJECT", "subject"},
        {"VALUE", "value"},
        {"UNIT", "unit"},
        {"PER SECOND", "per_second"},
        {"LEAST", "least"},
        {"MOST", "most"},
        {"OVER", "covered_ns"},
        {0},
    };
    int64_t step_ns = query->request->step_ns;
    struct search search = {.query = query, .rows = json_array()};
    point_sums_init(&search.sums);
    search.sums.skips_figures = !query->request->event;
    struct scanned scanned = scan_roster(
        query->roster,
        &(struct scan){.step_ns = step_ns, .no_profiles = true, .batch = add_batch, .context = &search});
    finish_device(&search);
    query_write_rows(query, search.rows, step_ns ? columns : columns + 1,
                     "No series matches. An agent sends one for each event of --also-sample.");
    query_note_covered(query, "The answer", scanned.extent);
}
