#include "collector/model/point_sums.h"

#include <stdlib.h>

enum {
    PART_POINTS = 200 /* with the longest subjects, they fit a batch uncompressed */
};

void point_sums_init(struct point_sums *sums)
{
    *sums = (struct point_sums){.points.value_size = sizeof(struct point_sum)};
    messages_init(&sums->series, &perfmote__v1__series__descriptor);
}

void point_sums_free(struct point_sums *sums)
{
    messages_free(&sums->series);
    dictionary_free(&sums->subjects);
    dictionary_free(&sums->points);
}

static enum figure figure_of(const WireSeries *series)
{
    int figure = 0;
    while (figure < FIGURES && !(wire_equals(series->name, figure_kinds[figure].name) &&
                                 series->rule == figure_kinds[figure].rule))
        figure++;
    return figure;
}

static void visit_line(const struct figure_line *line, point_visitor *visit, void *context)
{
    WirePoint point = WIRE_INIT(SERIES__POINT);
    point.subject = wire_text(line->subject);
    point.covered_ns = line->covered_ms * (uint64_t)NS_PER_MS;
    for (int figure = 0; figure < FIGURES; figure++) {
        if (!figure_is_in(line, figure))
            continue;
        WireSeries series = WIRE_INIT(SERIES);
        series.name = wire_text(figure_kinds[figure].name);
        series.unit = wire_text(figure_kinds[figure].unit);
        series.rule = figure_kinds[figure].rule;
        point.value = (double)line->values[figure] * figure_kinds[figure].step;
        visit(context, &series, &point, figure);
    }
}

void points_visit(const WireBatch *body, point_visitor *visit, void *context)
{
    struct figure_line line;
    for (size_t i = 0; i < body->n_series; i++) {
        enum figure figure = figure_of(body->series[i]);
        for (size_t at = 0; at < body->series[i]->n_points; at++)
            visit(context, body->series[i], body->series[i]->points[at], figure);
    }
    for (struct figure_reader reader = {.wire = body->figures}; figures_next(&reader, &line);)
        visit_line(&line, visit, context);
}

void point_sum_add(struct point_sum *sum, const WireSeries *series, const WirePoint *point, int64_t end_ns)
{
    double least = point->n_bounds ? point->bounds[0] : point->value;
    double most = point->n_bounds ? point->bounds[1] : point->value;
    bool is_latest = !sum->covered_ns || end_ns >= sum->end_ns;
    sum->end_ns = is_latest ? end_ns : sum->end_ns;
    sum->least = sum->covered_ns ? LESSER(sum->least, least) : least;
    sum->most = sum->covered_ns ? GREATER(sum->most, most) : most;
    sum->covered_ns = capped_sum(sum->covered_ns, (int64_t)point->covered_ns);
    if (series->rule == WIRE_RULE(ADD))
        sum->value += point->value;
    else if (series->rule == WIRE_RULE(GAUGE))
        sum->value += (point->value - sum->value) * ((double)point->covered_ns / (double)sum->covered_ns);
    else if (is_latest)
        sum->value = point->value;
}

struct adding {
    struct point_sums *sums;
    struct point_place place;
    int64_t end_ns;
};

static void add_point(void *context, const WireSeries *series, const WirePoint *point, enum figure figure)
{
    struct adding *adding = context;
    struct point_sums *sums = adding->sums;
    if (sums->skips_figures && figure < FIGURES)
        return;
    WireSeries bare = WIRE_INIT(SERIES);
    bare.name = series->name;
    bare.unit = series->unit;
    bare.rule = series->rule;
    adding->place.series = messages_add(&sums->series, &bare.base);
    adding->place.subject =
        dictionary_add(&sums->subjects, point->subject.len ? point->subject.data : (const uint8_t *)"",
                       point->subject.len, NULL);
    point_sum_add(dictionary_entry(&sums->points, &adding->place, sizeof(adding->place), NULL), series, point,
                  adding->end_ns);
}

void point_sums_add(struct point_sums *sums, const WireBatch *body, struct point_place place, int64_t end_ns)
{
    points_visit(body, add_point, &(struct adding){sums, place, end_ns});
}

WireBytes point_sums_subject(const struct point_sums *sums, const struct point_place *place)
{
    return wire_bytes(dictionary_key(&sums->subjects, place->subject),
                      dictionary_key_size(&sums->subjects, place->subject));
}

static int by_series(const void *left, const void *right, void *points)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    const struct point_place *a_place = dictionary_key(points, a);
    const struct point_place *b_place = dictionary_key(points, b);
    return a_place->series != b_place->series ? ORDER(a_place->series, b_place->series) : ORDER(a, b);
}

void point_sums_parts(const struct point_sums *sums, bool (*visit)(void *context, WireSeries *part),
                      void *context)
{
    WirePoint points[PART_POINTS];
    WirePoint *pointers[PART_POINTS];
    double bounds[PART_POINTS][2];
    uint32_t count = dictionary_count(&sums->points);
    uint32_t *order = dictionary_sorted(&sums->points, by_series, (void *)&sums->points);
    for (uint32_t next = 0; next < count;) {
        uint32_t number = ((const struct point_place *)dictionary_key(&sums->points, order[next]))->series;
        WireSeries part = *(const WireSeries *)messages_get(&sums->series, number);
        for (part.points = pointers; next < count && part.n_points < PART_POINTS; next++, part.n_points++) {
            const struct point_place *place = dictionary_key(&sums->points, order[next]);
            const struct point_sum *sum = dictionary_value(&sums->points, order[next]);
            if (place->series != number)
                break;
            WirePoint *point = pointers[part.n_points] = &points[part.n_points];
            *point = (WirePoint)WIRE_INIT(SERIES__POINT);
            point->subject = point_sums_subject(sums, place);
            point->value = sum->value;
            point->covered_ns = (uint64_t)sum->covered_ns;
            point->bounds =
                memcpy(bounds[part.n_points], (const double[]){sum->least, sum->most}, sizeof(*bounds));
            point->n_bounds = part.rule == WIRE_RULE(ADD) ? 0 : 2;
        }
        if (!visit(context, &part))
            break;
    }
    free(order);
}
