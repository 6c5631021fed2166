#include "collector/model/series.h"

void series_free(struct series *series)
{
    dictionary_free(&series->events);
    dictionary_free(&series->points);
}

struct series_point *series_at(struct series *series, int64_t step_ns, uint32_t device, const char *event)
{
    const struct series_place place = {step_ns, series->by_device ? device : 0,
                                       dictionary_add_text(&series->events, event)};
    series->points.value_size = sizeof(struct series_point);
    return dictionary_entry(&series->points, &place, sizeof(place), NULL);
}

void series_add_span(struct series *series, const struct span *span)
{
    if (span->stream.kind != STREAM_SAMPLES && span->stream.kind != STREAM_EXTRA_SAMPLES)
        return;
    struct series_point *point = series_at(series, span->step_ns, span->device, span->stream.name);
    extent_add(&point->extent, span->extent);
    covered_add(&point->covered, span->covered);
    if (span->stream.kind == STREAM_SAMPLES)
        point->main_ns = capped_sum(point->main_ns, span->covered.ns);
    point->time_uncertain |= span->time_uncertain;
    point->devices += !point->devices || point->last_device != span->device;
    point->last_device = span->device;
}

struct series_point series_find(const struct series *series, uint32_t device, const char *event)
{
    if (!dictionary_has(&series->events, event, strlen(event) + 1))
        return (struct series_point){0};
    const struct series_place place = {0, device,
                                       intern_find(&series->events.keys, event, strlen(event) + 1)};
    const struct series_point *point = dictionary_find(&series->points, &place, sizeof(place));
    return point ? *point : (struct series_point){0};
}

struct series series_by_event(const struct series *series)
{
    struct series sums = {0};
    for (uint32_t i = 0; i < dictionary_count(&series->points); i++) {
        const struct series_place *place = dictionary_key(&series->points, i);
        const struct series_point *point = dictionary_value(&series->points, i);
        struct series_point *sum = series_at(&sums, 0, 0, dictionary_key(&series->events, place->event));
        covered_add(&sum->covered, point->covered);
        sum->main_ns = capped_sum(sum->main_ns, point->main_ns);
    }
    return sums;
}

uint64_t series_point_weight(const struct series_point *point)
{
    uint64_t weight = 0;
    for (size_t i = 0; i < LAYERS; i++)
        weight += point->weights[i];
    return weight;
}

/* The events of one capture are sampled equally long. */
bool event_outranks(const char *a, const struct series_point *a_time, const char *b,
                    const struct series_point *b_time)
{
    if (a_time->main_ns != b_time->main_ns)
        return a_time->main_ns > b_time->main_ns;
    if (a_time->covered.ns != b_time->covered.ns)
        return a_time->covered.ns > b_time->covered.ns;
    return event_stands_for_time(a) != event_stands_for_time(b) ? event_stands_for_time(a) : strcmp(a, b) < 0;
}

const char *series_main_event(const struct series *series, const struct series *other)
{
    if (other && !dictionary_count(&series->events))
        series = other;
    const char *best = NULL;
    struct series_point best_time = {0};
    bool best_is_shared = false;
    for (uint32_t i = 0; i < dictionary_count(&series->events); i++) {
        const char *event = dictionary_key(&series->events, i);
        struct series_point time = series_find(series, 0, event);
        bool is_shared = other && series_find(other, 0, event).covered.ns;
        bool is_better =
            is_shared != best_is_shared ? is_shared : !best || event_outranks(event, &time, best, &best_time);
        if (!is_better)
            continue;
        best = event;
        best_time = time;
        best_is_shared = is_shared;
    }
    return best ? best : "";
}

struct main_event *series_main_events(const struct series *series, uint32_t device_count, const char *wanted)
{
    struct main_event *events = must_allocate(GREATER(device_count, 1), sizeof(*events));
    for (uint32_t i = 0; i < dictionary_count(&series->points); i++) {
        const struct series_place *place = dictionary_key(&series->points, i);
        const struct main_event event = {dictionary_key(&series->events, place->event),
                                         dictionary_value(&series->points, i)};
        struct main_event *best = &events[place->device];
        if (event.point->covered.ns && (!wanted || strcmp(event.name, wanted) == 0) &&
            (!best->name || event_outranks(event.name, event.point, best->name, best->point)))
            *best = event;
    }
    return events;
}
