/* `query fleet`: each device's load and losses. */
#include "collector/base/json_fields.h"
#include "collector/query/losses.h"
#include "collector/query/query.h"
#include "collector/query/sampled_time.h"
#include "collector/symbolise/named_profile.h"
#include "common/clock.h"

/* Loads are taken from the end of the range, as far back as this much device time reaches. */
#define LOAD_DEVICE_NS (100000 * NS_PER_S)

struct load {
    int64_t device_ns;
    uint64_t weight;
};

struct loads {
    struct named_profile profile;
    struct dictionary sums; /* by device, a zero and event */
    struct buffer key;
};

static struct load *load_of(struct loads *loads, const char *device, const char *event)
{
    loads->key.size = 0;
    buffer_print(&loads->key, "%s%c%s%c", device, 0, event, 0);
    return dictionary_entry(&loads->sums, loads->key.bytes, loads->key.size, NULL);
}

static bool add_span(void *loads, const struct store_span *span)
{
    struct load *load = load_of(loads, span->device, span->event);
    load->device_ns += LESSER(span->end_ns - span->start_ns, INT64_MAX - load->device_ns);
    return true;
}

static void add_row(void *context, int64_t time_ns, const char *device, const struct named_row *row,
                    const struct named_counts *counts, bool idle)
{
    (void)time_ns;
    struct loads *loads = context;
    if (!idle)
        load_of(loads, device, dictionary_key(&loads->profile.texts, row->event))->weight += counts->weight;
}

/* By device, on the event that each sampled longest. */
static json_t *describe_loads(const struct dictionary *sums, const char *wanted)
{
    json_t *by_device = json_object();
    for (uint32_t i = 0; i < dictionary_count(sums); i++) {
        const char *device = dictionary_key(sums, i);
        const char *event = device + strlen(device) + 1;
        const struct load *load = dictionary_value(sums, i);
        if (load->device_ns > field_number(json_object_get(by_device, device), "device_ns") &&
            (!wanted || strcmp(event, wanted) == 0))
            json_object_set_new(
                by_device, device,
                json_pack("{sf ss ss sI}", "load", event_load(event, load->weight, load->device_ns), "unit",
                          event_unit(event), "event", event, "device_ns", (json_int_t)load->device_ns));
    }
    return by_device;
}

static json_t *read_loads(struct query *query, size_t devices)
{
    struct store *store = query->querier->store;
    struct request request = *query->request;
    struct query part = *query;
    part.request = &request;
    struct extent extent = extent_of(store, &request.selection);
    int64_t end_ns = LESSER(extent.to_ns, clock_ns(CLOCK_REALTIME)); /* one box may be dated in the future */
    int64_t window_ns =
        GREATER(LOAD_DEVICE_NS / (int64_t)GREATER(devices, 1), extent.longest_span_ns / 2 * 3);
    request.selection.from_ns = GREATER(request.selection.from_ns, end_ns - window_ns);

    struct loads loads = {.sums.value_size = sizeof(struct load)};
    const struct profile_observer observer = {.row = add_row, .context = &loads, .by_device = true};
    named_profile_init(&loads.profile, store, &query->querier->symbols);
    loads.profile.observer = &observer;
    store_spans(store, &request.selection, add_span, &loads);
    if (part.result == 0)
        query_merge_profile(&part, &loads.profile);
    query->result = part.result;
    json_t *by_device = describe_loads(&loads.sums, request.event);
    named_profile_free(&loads.profile);
    dictionary_free(&loads.sums);
    buffer_free(&loads.key);
    return by_device;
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
        {"UNCLEAN", "runs_unclean"},
        {0},
    };
    json_t *rows = query_health_rows(query);
    json_t *loads = read_loads(query, json_array_size(rows));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *health = json_array_get(rows, i);
        json_t *device = json_object_get(health, "device");
        json_t *row = json_pack("{sO}", "device", device);
        json_object_update(row, json_object_get(loads, json_string_value(device)));
        for (size_t key = 0; key < COUNT_OF(loss_keys); key++)
            json_object_set(row, loss_keys[key], json_object_get(health, loss_keys[key]));
        json_array_set_new(rows, i, row);
    }
    query_write_rows(query, rows, columns, "No device matches.");
    json_decref(loads);
}
