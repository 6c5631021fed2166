/* The devices' part of /metrics: each one's latest totals, counters and metrics. The request's limit bounds
 * the devices, and SERIES_MAX the series of each; what either leaves out is counted. */
#include <ctype.h>
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/export/prometheus.h"
#include "collector/query/scrape_figures.h"
#include "common/clock.h"

/* A device that has been silent for this long, and two of its intervals, only says when it was last seen. */
#define FRESH_NS (300 * NS_PER_S)

enum {
    SERIES_MAX = 200,
    LABELS_SHOWN = 16,
    LABEL_NAME_BYTES = 64,
    REASONS_MAX = 16,
};

struct scrape {
    struct query *query;
    struct exposition exposition;
    struct roster recent;  /* the end of the latest run of each device that is shown */
    struct totals *totals; /* for each of those; without a rate divisor if there are none */
    json_t *counters;
    size_t next_counter;
    struct point_sums points; /* by the position in `recent` */
    uint32_t next_point;
    size_t devices_omitted;
    size_t series_omitted;
    /* Of the device in hand. */
    const char *name;
    size_t series;
};

static void add(struct scrape *scrape, struct family family, const char *const *labels, double value)
{
    bool added = scrape->series < SERIES_MAX && exposition_add(&scrape->exposition, family, labels, value);
    scrape->series += added;
    scrape->series_omitted += !added;
}

/* A box's label may have any key, and two may come to the same name; the first then has it. */
static void add_info(struct scrape *scrape, json_t *description)
{
    const char *labels[2 * (4 + LABELS_SHOWN) + 1] = {
        "device",        scrape->name,
        "arch",          field_text(description, "arch"),
        "kernel",        field_text(description, "kernel"),
        "agent_version", field_text(description, "agent_version")};
    char names[LABELS_SHOWN][LABEL_NAME_BYTES] = {0};
    struct dictionary taken = {0};
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(description, "labels"), key, value) {
        uint32_t count = dictionary_count(&taken);
        if (count == LABELS_SHOWN)
            break;
        snprintf(names[count], sizeof(names[count]), "label_%s", key);
        for (char *letter = names[count]; *letter; letter++)
            *letter = (char)(isalnum((uint8_t)*letter) ? tolower((uint8_t)*letter) : '_');
        if (dictionary_add_text(&taken, names[count]) == count) {
            labels[8 + 2 * count] = names[count];
            labels[9 + 2 * count] = json_string_value(value);
        }
    }
    add(scrape, (struct family){"device_info", "What the device is, with its labels as label_KEY."}, labels,
        1);
    dictionary_free(&taken);
}

static void add_health(struct scrape *scrape, const struct totals *totals)
{
    const struct gauges *gauges = &totals->gauges;
    const struct {
        struct family family;
        double value;
        bool measured;
    } numbers[] = {
        {{"device_samples_total", "Samples that the agent's run has taken."},
         (double)totals->seen[BATCH_MEASUREMENTS],
         true},
        {{"device_agent_cpu_seconds_total", "CPU time of the agent's run."},
         (double)totals->tallies[TALLY_CPU_NS] / NS_PER_S,
         gauges->measures_cpu},
        {{"device_agent_memory_peak_bytes", "The most memory that the agent has used."},
         (double)gauges->memory_peak_bytes,
         gauges->memory_peak_bytes},
        {{"device_agent_memory_budget_bytes", "The agent's --memory."},
         (double)gauges->memory_budget_bytes,
         gauges->memory_budget_bytes},
        {{"device_spool_bytes", "What waits in the agent's spool."}, (double)gauges->spool_bytes, true},
        {{"device_rate_divisor", "By how much the agent's CPU limit divides its sampling rate."},
         (double)gauges->rate_divisor,
         true},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].measured)
            add(scrape, numbers[i].family, LABELS("device", scrape->name), numbers[i].value);
    struct reasons drops = {0};
    reasons_add_all(&drops, &totals->unsealed_drops[BATCH_MEASUREMENTS]);
    reasons_add_all(&drops, &totals->sealed_drops[BATCH_MEASUREMENTS]);
    for (uint32_t i = 0; i < LESSER(dictionary_count(&drops.counts), REASONS_MAX); i++)
        add(scrape,
            (struct family){"device_samples_dropped_total", "Samples that the agent's run has dropped."},
            LABELS("device", scrape->name, "reason", dictionary_key(&drops.counts, i)),
            (double)*(const int64_t *)dictionary_value(&drops.counts, i));
    dictionary_free(&drops.counts);
}

static void add_counter(struct scrape *scrape, const json_t *row)
{
    const char *event = field_text(row, "event");
    const char *const *labels =
        LABELS("device", scrape->name, "scope", field_text(row, "scope"), "subject",
               field_text(row, "subject"), "event", event, "metric", field_text(row, "metric"), "pmu",
               field_text(row, "pmu"), "tag", field_text(row, "tag"), "table", field_text(row, "table"));
    double seconds = json_number_value(json_object_get(row, "span_ns")) / NS_PER_S;
    if (*event && (seconds <= 0 || strcmp(field_text(row, "status"), "ok") != 0))
        return;
    if (*event)
        add(scrape,
            (struct family){"device_event_rate",
                            "Events a second in the latest interval, scaled by coverage."},
            labels, json_number_value(json_object_get(row, "scaled")) / seconds);
    else
        add(scrape, (struct family){"device_metric", "A metric's value in the latest interval."}, labels,
            json_number_value(json_object_get(row, "value")));
    add(scrape,
        (struct family){"device_coverage_ratio", "The share of the latest interval that was counted."},
        labels, json_number_value(json_object_get(row, "coverage")));
}

/* The lines come by device and then by interval, and within one the box's own first, which are thus the last
 * to be left out. */
static void add_counters(struct scrape *scrape)
{
    size_t first = scrape->next_counter;
    size_t end = first;
    while (end < json_array_size(scrape->counters) &&
           strcmp(field_text(json_array_get(scrape->counters, end), "device"), scrape->name) == 0)
        end++;
    const json_t *latest = json_object_get(json_array_get(scrape->counters, end - 1), "time");
    for (size_t i = first; i < end; i++)
        if (json_equal(json_object_get(json_array_get(scrape->counters, i), "time"), latest))
            add_counter(scrape, json_array_get(scrape->counters, i));
    scrape->next_counter = end;
}

static void add_series(struct scrape *scrape, uint32_t position)
{
    for (; scrape->next_point < dictionary_count(&scrape->points.points); scrape->next_point++) {
        if (((const struct point_place *)dictionary_key(&scrape->points.points, scrape->next_point))
                ->device != position)
            return;
        json_t *row = query_point_fields(&scrape->points, scrape->next_point);
        const json_t *rate = json_object_get(row, "per_second");
        add(scrape,
            rate
                ? (struct family){"device_series_rate", "A series' amount a second, in the latest intervals."}
                : (struct family){"device_series_level", "A series' mean level in the latest intervals."},
            LABELS("device", scrape->name, "series", field_text(row, "series"), "subject",
                   field_text(row, "subject"), "unit", field_text(row, "unit")),
            json_number_value(rate ? rate : json_object_get(row, "value")));
        json_decref(row);
    }
}

/* A box whose times are all uncertain was last seen when it was last heard from. */
static int64_t last_seen_ns(const struct run *run)
{
    if (!run->latest->time_uncertain)
        return run->latest->extent.end_ns;
    return run->received_ns ? run->received_ns : LESSER(run->latest->extent.end_ns, clock_ns(CLOCK_REALTIME));
}

static void add_device(struct scrape *scrape, const struct run *run, const struct totals *totals)
{
    scrape->name = run->device;
    scrape->series = 0;
    json_t *description = json_loads(run->latest->description, 0, NULL);
    add_info(scrape, description);
    json_decref(description);
    add(scrape,
        (struct family){"device_last_seen_timestamp_seconds", "When the device's latest batch ended."},
        LABELS("device", run->device), (double)last_seen_ns(run) / NS_PER_S);
    if (totals->gauges.rate_divisor)
        add_health(scrape, totals);
    add_counters(scrape);
    add_series(scrape, (uint32_t)(run - scrape->recent.runs));
}

static void choose_runs(struct scrape *scrape)
{
    const struct roster *roster = scrape->query->roster;
    struct roster *recent = &scrape->recent;
    uint64_t limit = scrape->query->request->limit;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    *recent = *roster;
    recent->runs = must_allocate(roster->device_count, sizeof(*recent->runs));
    recent->run_count = 0;
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++) {
        if (!roster_is_latest(roster, run))
            continue;
        if (limit && recent->run_count == limit) {
            scrape->devices_omitted++;
            continue;
        }
        struct run *end = &recent->runs[recent->run_count++];
        int64_t last_ns = run->latest->extent.end_ns;
        bool is_fresh =
            last_ns >= now_ns - FRESH_NS - 2 * run->longest_span_ns && last_ns < now_ns + FRESH_NS;
        *end = *run;
        end->from_ns = is_fresh ? last_ns - 2 * run->longest_span_ns : INT64_MAX;
        end->certain_only = !run->latest->time_uncertain;
    }
}

static void keep_totals(void *context, const struct scanned_batch *batch)
{
    struct scrape *scrape = context;
    struct totals *totals = &scrape->totals[batch->run - scrape->recent.runs];
    struct totals met = totals_read(batch->body->health);
    if (met.seen[BATCH_MEASUREMENTS] >= totals->seen[BATCH_MEASUREMENTS]) { /* roll-ups come in any order */
        totals_free(totals);
        *totals = met;
    } else {
        totals_free(&met);
    }
    point_sums_add(&scrape->points, batch->body,
                   (struct point_place){.device = (uint32_t)(totals - scrape->totals)}, 0);
}

static void read_recent(struct scrape *scrape)
{
    struct request request;
    request_init(&request);
    request.format = FORMAT_JSON;
    struct query part = *scrape->query;
    part.request = &request;
    part.roster = &scrape->recent;
    scrape->counters = query_counter_rows(&part);
    scrape->series_omitted += scrape_figures(&part, &scrape->exposition);
    scrape->totals = must_allocate(scrape->recent.run_count, sizeof(*scrape->totals));
    scan_roster(&scrape->recent,
                &(struct scan){.finest = true, .no_profiles = true, .batch = keep_totals, .context = scrape});
}

void query_scrape(struct query *query)
{
    struct scrape scrape = {.query = query};
    point_sums_init(&scrape.points);
    scrape.points.skips_figures = true;
    choose_runs(&scrape);
    read_recent(&scrape);
    size_t count = scrape.recent.run_count;
    for (size_t i = 0; i < count; i++) {
        add_device(&scrape, &scrape.recent.runs[i], &scrape.totals[i]);
        totals_free(&scrape.totals[i]);
    }
    struct exposition *exposition = &scrape.exposition;
    exposition_add(exposition,
                   (struct family){"devices", "Devices that have reported within the scrape's range."}, NULL,
                   (double)(count + scrape.devices_omitted));
    exposition_add(exposition, (struct family){"scrape_omitted_devices", "Devices past the scrape's limit."},
                   NULL, (double)scrape.devices_omitted);
    exposition_add(exposition,
                   (struct family){"scrape_omitted_series", "Series past the limit for one device."}, NULL,
                   (double)scrape.series_omitted);
    int64_t bytes = query->request->confinement ? -1 : store_bytes(query->querier->store);
    if (bytes >= 0)
        exposition_add(exposition, (struct family){"collector_store_bytes", "The size of the store."}, NULL,
                       (double)bytes);
    exposition_finish(exposition, query->out);
    free(scrape.recent.runs);
    free(scrape.totals);
    point_sums_free(&scrape.points);
    json_decref(scrape.counters);
}
