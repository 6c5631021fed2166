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

static void add_point(struct point_sum *sum, const WirePoint *point, bool is_gauge)
{
    double least = point->n_bounds ? point->bounds[0] : point->value;
    double most = point->n_bounds ? point->bounds[1] : point->value;
    sum->least = sum->covered_ns ? LESSER(sum->least, least) : least;
    sum->most = sum->covered_ns ? GREATER(sum->most, most) : most;
    sum->covered_ns = capped_sum(sum->covered_ns, (int64_t)point->covered_ns);
    double share = (double)point->covered_ns / (double)sum->covered_ns;
    sum->value += is_gauge ? (point->value - sum->value) * share : point->value;
}

void point_sums_add(struct point_sums *sums, const WireBatch *body, struct point_place place, int64_t end_ns)
{
    for (size_t i = 0; i < body->n_series; i++) {
        const WireSeries *series = body->series[i];
        WireSeries bare = WIRE_INIT(SERIES);
        bare.name = series->name;
        bare.unit = series->unit;
        bare.rule = series->rule;
        place.series = messages_add(&sums->series, &bare.base);
        for (size_t at = 0; at < series->n_points; at++) {
            WireBytes subject = series->points[at]->subject;
            place.subject = dictionary_add(&sums->subjects, subject.len ? subject.data : (const uint8_t *)"",
                                           subject.len, NULL);
            struct point_sum *sum = dictionary_entry(&sums->points, &place, sizeof(place), NULL);
            sum->end_ns = sum->covered_ns ? GREATER(sum->end_ns, end_ns) : end_ns;
            add_point(sum, series->points[at], series->rule == WIRE_RULE(GAUGE));
        }
    }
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
            point->n_bounds = part.rule == WIRE_RULE(GAUGE) ? 2 : 0;
        }
        if (!visit(context, &part))
            break;
    }
    free(order);
}
