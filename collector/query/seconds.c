#include "collector/query/seconds.h"

#include <stdlib.h>

#include "collector/base/timestamp.h"

struct step {
    uint64_t percent;
    uint32_t seconds; /* of all devices */
    uint8_t busiest;
    bool time_uncertain;
    json_t *cpus; /* of a lone second */
};

struct search {
    const struct request *request;
    struct dictionary steps;
    bool has_one_device;
};

static void add_second(struct search *search, const struct scanned_batch *batch, const uint8_t *percent,
                       int64_t start_ns)
{
    const struct request *request = search->request;
    struct step second = {0};
    uint32_t cpus = batch->body->figures->second_cpus;
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        if (percent[cpu] > 100 || (request->cpu >= 0 && request->cpu != cpu))
            continue;
        second =
            (struct step){second.percent + percent[cpu], 1, .busiest = GREATER(second.busiest, percent[cpu])};
    }
    if (!second.seconds || start_ns + NS_PER_S <= request->selection.from_ns ||
        start_ns >= request->selection.to_ns)
        return;
    struct step *step = dictionary_entry(&search->steps, &(int64_t){time_floor(start_ns, request->step_ns)},
                                         sizeof(int64_t), NULL);
    json_decref(step->cpus);
    *step = (struct step){step->percent + second.percent, step->seconds + 1,
                          GREATER(step->busiest, second.busiest),
                          step->time_uncertain || batch->time_uncertain, NULL};
    if (search->has_one_device && request->step_ns == NS_PER_S && step->seconds == 1)
        step->cpus = json_array();
    for (uint32_t cpu = 0; step->cpus && cpu < cpus; cpu++)
        json_array_append_new(step->cpus, percent[cpu] > 100 ? json_null() : json_real(percent[cpu] / 100.0));
}

/* A box's seconds go to the collector's nearest. */
static void add_batch(void *search, const struct scanned_batch *batch)
{
    const WireFigures *figures = batch->body->figures;
    if (!figures || !figures->second_loads.len)
        return;
    size_t count = figures->second_loads.len / figures->second_cpus;
    int64_t end_ns = time_floor(batch->end_ns - figures->second_age_ms * NS_PER_MS + NS_PER_S / 2, NS_PER_S);
    for (size_t i = 0; i < count; i++)
        add_second(search, batch, figures->second_loads.data + i * figures->second_cpus,
                   end_ns - (int64_t)(count - i) * NS_PER_S);
}

static int by_time(const void *left, const void *right, void *steps)
{
    return ORDER(*(const int64_t *)dictionary_key(steps, *(const uint32_t *)left),
                 *(const int64_t *)dictionary_key(steps, *(const uint32_t *)right));
}

static json_t *describe(const struct step *step, int64_t start_ns, int64_t step_ns)
{
    return json_pack("{ss sI sI ss ss sn sn sn sn sn sf sf so* si sb}", "time",
                     timestamp_format(start_ns).text, "span_ns", (json_int_t)step_ns, "device_ns",
                     (json_int_t)(step->seconds * NS_PER_S), "event", "busy", "unit", "cores", "samples",
                     "user", "kernel", "softirq", "irq", "load", (double)step->percent / 100 / step->seconds,
                     "busiest", step->busiest / 100.0, "cpus", step->cpus, "lost_ns", 0, "time_uncertain",
                     step->time_uncertain);
}

static bool needs_samples(const struct request *request)
{
    return request_has_task(request) || request->event || request->program || request->function ||
           request->context >= 0 || request->state || request->idle;
}

/* A second is in the batch that follows it, which may lie past the range. Samples that were cut apart for an
 * incident have theirs in the batch that ends the interval. */
static struct scanned scan_batches(struct query *query, struct search *search)
{
    struct roster longer = *query->roster;
    int64_t longest_ns = 0;
    for (size_t i = 0; i < longer.run_count; i++)
        longest_ns = GREATER(longest_ns, longer.runs[i].longest_span_ns);
    if (longer.selection.to_ns < INT64_MAX - longest_ns)
        longer.selection.to_ns += longest_ns;
    if (longest_ns < search->request->step_ns / 2 * 3)
        return (struct scanned){0};
    return scan_roster(
        &longer, &(struct scan){.finest = true, .no_profiles = true, .batch = add_batch, .context = search});
}

bool query_seconds(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},           {"SPAN", "span_ns"}, {"LOAD", "load"},
        {"BUSIEST CPU", "busiest"}, {"UNIT", "unit"},    {0},
    };
    const struct request *request = query->request;
    if (!request->step_ns || needs_samples(request))
        return false;
    struct search search = {request, {.value_size = sizeof(struct step)}, query->roster->device_count == 1};
    struct scanned scanned = scan_batches(query, &search);
    uint32_t count = dictionary_count(&search.steps);
    uint32_t *order = dictionary_sorted(&search.steps, by_time, &search.steps);
    json_t *rows = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(rows, describe(dictionary_value(&search.steps, order[i]),
                                             *(const int64_t *)dictionary_key(&search.steps, order[i]),
                                             request->step_ns));
    if (count)
        query_write_rows(query, rows, columns, "");
    else
        json_decref(rows);
    if (count && scanned.grain_ns)
        query_note(
            query,
            "Some of the range is left only as roll-ups, which have no seconds; a longer --step shows it.");
    free(order);
    dictionary_free(&search.steps);
    return count;
}
