/* The devices' part of /metrics: each one's latest totals, counters and metrics. The request's limit bounds
 * the devices, and SERIES_MAX the series of each; what either leaves out is counted. */
#include <ctype.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/base/json_fields.h"
#include "collector/export/prometheus.h"
#include "collector/query/query.h"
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
    struct buffer devices; /* of struct store_run: the latest of each, with its own copy of its text */
    struct buffer last_name;
    size_t devices_omitted;
    size_t series_omitted;
    /* Of the device in hand. */
    const char *name;
    size_t series;
    struct buffer latest_batch;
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

static void add_health(struct scrape *scrape, const WireHealth *health)
{
    const struct {
        struct family family;
        double value;
        bool measured;
    } numbers[] = {
        {{"device_samples_total", "Samples that the agent's run has taken."},
         (double)health->samples_seen,
         true},
        {{"device_agent_cpu_seconds_total", "CPU time of the agent's run."},
         (double)health->cpu_ns / NS_PER_S,
         health->cpu_ns},
        {{"device_agent_memory_peak_bytes", "The most memory that the agent has used."},
         (double)health->memory_peak_bytes,
         health->memory_peak_bytes},
        {{"device_agent_memory_budget_bytes", "The agent's --memory."},
         (double)health->memory_budget_bytes,
         health->memory_budget_bytes},
        {{"device_spool_bytes", "What waits in the agent's spool."}, (double)health->spool_bytes, true},
        {{"device_rate_divisor", "By how much the agent's CPU limit divides its sampling rate."},
         GREATER(health->rate_divisor, 1),
         true},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].measured)
            add(scrape, numbers[i].family, LABELS("device", scrape->name), numbers[i].value);
    struct buffer reason = {0};
    for (size_t i = 0; i < LESSER(health->n_samples_dropped, REASONS_MAX); i++)
        add(scrape,
            (struct family){"device_samples_dropped_total", "Samples that the agent's run has dropped."},
            LABELS("device", scrape->name, "reason", box_text(&reason, health->samples_dropped[i]->reason)),
            (double)health->samples_dropped[i]->count);
    buffer_free(&reason);
}

static void add_counter(struct scrape *scrape, const json_t *row)
{
    const char *event = field_text(row, "event");
    const char *const *labels = LABELS("device", scrape->name, "scope", field_text(row, "scope"), "subject",
                                       field_text(row, "subject"), "event", event, "metric",
                                       field_text(row, "metric"), "pmu", field_text(row, "pmu"));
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

/* The lines come by interval, and within one the box's own first, which are thus the last to be left out. */
static void add_counters(struct scrape *scrape, const struct store_selection *selection)
{
    struct request request;
    request_init(&request);
    request.selection = *selection;
    request.format = FORMAT_JSON;
    struct query part = *scrape->query;
    part.request = &request;
    json_t *rows = query_counter_rows(&part);
    const json_t *latest = json_object_get(json_array_get(rows, json_array_size(rows) - 1), "time");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_equal(json_object_get(json_array_get(rows, i), "time"), latest))
            add_counter(scrape, json_array_get(rows, i));
    json_decref(rows);
    scrape->query->result = part.result;
}

static bool keep_batch(void *bytes, const struct stored_batch *stored)
{
    ((struct buffer *)bytes)->size = 0;
    buffer_append(bytes, stored->bytes, stored->size);
    return true;
}

static void add_device(struct scrape *scrape, const struct store_run *run)
{
    struct query *query = scrape->query;
    scrape->name = run->device;
    scrape->series = 0;
    json_t *description = json_loads(run->description, 0, NULL);
    add_info(scrape, description);
    json_decref(description);
    add(scrape,
        (struct family){"device_last_seen_timestamp_seconds", "When the device's latest batch ended."},
        LABELS("device", run->device), (double)run->last_ns / NS_PER_S);
    if (run->last_ns < clock_ns(CLOCK_REALTIME) - FRESH_NS - 2 * run->longest_span_ns)
        return;

    struct store_selection recent = query->request->selection;
    recent.device = run->device;
    recent.from_ns = run->last_ns - 2 * run->longest_span_ns;
    struct buffer *batch = &scrape->latest_batch;
    batch->size = 0;
    store_batches(query->querier->store, run, BATCH_MEASUREMENTS, &recent, keep_batch, batch);
    const WireBatch *body =
        batch->size ? query_unpack(query, &(struct stored_batch){.bytes = batch->bytes, .size = batch->size})
                    : NULL;
    if (!body)
        return;
    add_health(scrape, body->health);
    add_counters(scrape, &recent);
}

static void free_run(struct store_run *run)
{
    free((void *)run->device);
    free((void *)run->description);
}

static char *copy_of(const char *text)
{
    return memcpy(must_allocate(strlen(text) + 1, 1), text, strlen(text));
}

static bool keep_run(void *context, const struct store_run *run)
{
    struct scrape *scrape = context;
    uint64_t limit = scrape->query->request->limit;
    bool is_new = strcmp(buffer_text(&scrape->last_name), run->device) != 0 || !scrape->devices.size;
    scrape->last_name.size = 0;
    buffer_print(&scrape->last_name, "%s", run->device);
    scrape->devices_omitted += is_new && limit && BUFFER_COUNT(&scrape->devices, struct store_run) == limit;
    if (scrape->devices_omitted)
        return true;
    buffer_extend(&scrape->devices, is_new ? sizeof(struct store_run) : 0);
    struct store_run *kept = &BUFFER_ITEMS(
        &scrape->devices, struct store_run)[BUFFER_COUNT(&scrape->devices, struct store_run) - 1];
    free_run(kept);
    *kept = *run;
    kept->device = copy_of(run->device);
    kept->description = copy_of(run->description);
    return true;
}

void query_scrape(struct query *query)
{
    struct scrape scrape = {.query = query};
    store_runs(query->querier->store, &query->request->selection, keep_run, &scrape);
    size_t count = BUFFER_COUNT(&scrape.devices, struct store_run);
    for (size_t i = 0; i < count; i++) {
        struct store_run *run = &BUFFER_ITEMS(&scrape.devices, struct store_run)[i];
        if (query_within(query, 3 * dictionary_bytes(&scrape.exposition.series)))
            add_device(&scrape, run);
        free_run(run);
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
    int64_t bytes = store_bytes(query->querier->store);
    if (bytes >= 0)
        exposition_add(exposition, (struct family){"collector_store_bytes", "The size of the store."}, NULL,
                       (double)bytes);
    exposition_finish(exposition, query->out);
    buffer_free(&scrape.devices);
    buffer_free(&scrape.last_name);
    buffer_free(&scrape.latest_batch);
}
