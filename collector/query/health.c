/* `query health`: each device's books. */
#include "collector/base/json_fields.h"
#include "collector/query/query.h"

json_t *query_reason_fields(const struct reasons *reasons)
{
    json_t *fields = json_object();
    for (uint32_t i = 0; i < dictionary_count(&reasons->counts); i++)
        json_object_set_new(fields, dictionary_key(&reasons->counts, i),
                            json_integer(*(const int64_t *)dictionary_value(&reasons->counts, i)));
    return fields;
}

json_t *query_stream_fields(const struct health *health)
{
    json_t *fields = json_object();
    for (uint32_t i = 0; i < dictionary_count(&health->streams); i++) {
        const struct stream_flow *flow = dictionary_value(&health->streams, i);
        json_object_set_new(fields, dictionary_key(&health->streams, i),
                            json_pack("{sI sI sI so}", "samples_seen",
                                      (json_int_t)capped_sum(flow->stored, flow->dropped), "samples_stored",
                                      (json_int_t)flow->stored, "samples_dropped", (json_int_t)flow->dropped,
                                      "dropped", query_reason_fields(&flow->why)));
    }
    return fields;
}

/* In a table, each event of a device that samples several has a row of its own below the device's. A run that
 * samples one does not name it in its totals. */
static void add_stream_rows(json_t *rows, const json_t *device)
{
    static const char *const keys[] = {"samples_seen", "samples_stored", "samples_dropped"};
    json_t *streams = json_object_get(device, "streams");
    json_t *rest = json_pack("{ss}", "device", "  in runs of one event");
    const char *event;
    json_t *fields;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        field_add(rest, keys[i], field_number(device, keys[i]));
    json_object_foreach (streams, event, fields) {
        json_t *row = json_copy(fields);
        json_object_set_new(row, "device", json_sprintf("  %s", event));
        json_array_append_new(rows, row);
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            field_add(rest, keys[i], -field_number(fields, keys[i]));
    }
    if (json_object_size(streams) && field_number(rest, "samples_stored") > 0)
        json_array_append(rows, rest);
    json_decref(rest);
}

/* A replay measures no costs. */
static json_t *measured(int64_t number, bool is_measured)
{
    return is_measured ? json_integer(number) : json_null();
}

static json_t *describe(const struct device_books *books)
{
    const struct health *health = &books->health;
    const struct flow *samples = &health->flows[BATCH_MEASUREMENTS];
    const struct flow *events = &health->flows[BATCH_EVENTS];
    const struct gauges *gauges = &health->gauges;
    const int64_t *tallies = health->tallies;
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"device", json_string(books->device)},
        {"samples_seen", json_integer(flow_seen(samples))},
        {"samples_stored", json_integer(samples->stored)},
        {"samples_dropped", json_integer(samples->dropped)},
        {"dropped", query_reason_fields(&samples->why)},
        {"batches", json_integer(health->batches)},
        {"batches_missing", json_integer(health->batches_missing)},
        {"bytes", json_integer(health->bytes)},
        {"symbol_bytes", json_integer(health->symbol_bytes)},
        {"memory_budget_bytes", measured(gauges->memory_budget_bytes, gauges->memory_budget_bytes)},
        {"memory_peak_bytes", measured(gauges->memory_peak_bytes, gauges->memory_peak_bytes)},
        {"cpu_ns", measured(tallies[TALLY_CPU_NS], gauges->measures_cpu)},
        {"samples_unattributed", json_integer(tallies[TALLY_UNATTRIBUTED])},
        {"sideband_lost", json_integer(tallies[TALLY_SIDEBAND_LOST])},
        {"throttles", json_integer(tallies[TALLY_THROTTLES])},
        {"events_seen", json_integer(flow_seen(events))},
        {"events_stored", json_integer(events->stored)},
        {"events_dropped", json_integer(events->dropped)},
        {"events_dropped_by", query_reason_fields(&events->why)},
        {"runs", json_integer(health->runs)},
        {"runs_live", json_integer(health->runs_live)},
        {"runs_unclean", json_integer(health->runs_unclean)},
        {"runs_silent", json_integer(health->runs_silent)},
        {"rate_divisor", json_integer(GREATER(gauges->rate_divisor, 1))},
        {"rate_lowered_ns", json_integer(tallies[TALLY_RATE_LOWERED_NS])},
        {"sideband_rationed_ns", json_integer(tallies[TALLY_SIDEBAND_RATIONED_NS])},
        {"spool_bytes", json_integer(gauges->spool_bytes)},
        {"spool_damaged", json_integer(tallies[TALLY_SPOOL_DAMAGED])},
        {"spool_evicted", json_integer(tallies[TALLY_SPOOL_EVICTED])},
        {"earlier_samples_dropped", query_reason_fields(&samples->earlier)},
        {"earlier_events_dropped", query_reason_fields(&events->earlier)},
        {"stacks_truncated", query_reason_fields(&health->stacks_truncated)},
        {"streams", query_stream_fields(health)},
    };
    json_t *row = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(row, fields[i].key, fields[i].value);
    return row;
}

void query_health(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"SEEN", "samples_seen"},
        {"STORED", "samples_stored"},
        {"DROPPED", "samples_dropped"},
        {"BATCHES", "batches"},
        {"MISSING", "batches_missing"},
        {"EVENTS DROPPED", "events_dropped"},
        {"BYTES", "bytes"},
        {"MEMORY", "memory_peak_bytes"},
        {"BUDGET", "memory_budget_bytes"},
        {"CPU", "cpu_ns"},
        {"SLOWED", "rate_lowered_ns"},
        {"SPOOL", "spool_bytes"},
        {"DAMAGED", "spool_damaged"},
        {"RUNS", "runs"},
        {"UNCLEAN", "runs_unclean"},
        {"STACKS TRUNCATED", "stacks_truncated"},
        {"WHY DROPPED", "dropped"},
        {0},
    };
    struct fleet_books books = books_read(query->roster);
    struct extent extent = {0};
    json_t *rows = json_array();
    for (const struct device_books *device = books.devices; device < books.devices + books.count; device++) {
        if (!device->health.runs)
            continue;
        json_t *row = describe(device);
        query_mark_covered(query, row, device->extent);
        extent_add(&extent, device->extent);
        json_array_append_new(rows, row);
        if (query->request->format == FORMAT_TOP)
            add_stream_rows(rows, row);
    }
    query_write_rows(query, rows, columns, "No device matches.");
    query_note_covered(query, "The answer", extent);
    books_free(&books);
}
