/* `query devices`: each box, as its latest run in the selection describes it. */
#include "collector/base/timestamp.h"
#include "collector/query/query.h"

static bool add_run(void *context, const struct store_run *run)
{
    json_t *rows = context;
    json_t *row = json_pack("{ss}", "device", run->device);
    json_object_update_new(row, json_loads(run->description, 0, NULL));
    json_object_set_new(row, "last_seen", json_string(timestamp_format(run->last_ns).text));
    json_object_set_new(row, "time_uncertain", json_boolean(run->time_uncertain));
    size_t last = json_array_size(rows) - 1;
    if (json_equal(json_object_get(json_array_get(rows, last), "device"), json_object_get(row, "device")))
        json_array_set_new(rows, last, row);
    else
        json_array_append_new(rows, row);
    return true;
}

void query_devices(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},       {"LAST SEEN", "last_seen"},
        {"ARCH", "arch"},           {"KERNEL", "kernel"},
        {"AGENT", "agent_version"}, {"LABELS", "labels"},
        {"LACKS", "limitations"},   {0},
    };
    json_t *rows = json_array();
    store_runs(query->querier->store, &query->request->selection, add_run, rows);
    query_write_rows(
        query, rows, columns,
        "No device matches. Start an agent with --collector or --output, or loosen the filters.");
}
