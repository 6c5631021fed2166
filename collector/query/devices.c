/* `query devices`: each box, as its latest batch in the selection describes it. */
#include "collector/base/timestamp.h"
#include "collector/query/query.h"

static json_t *describe(const struct run *run)
{
    json_t *row = json_pack("{ss}", "device", run->device);
    json_object_update_new(row, json_loads(run->latest->description, 0, NULL));
    json_object_del(row, BOX_IN_INCIDENT);
    json_object_set_new(row, "last_seen", json_string(timestamp_format(run->latest->extent.end_ns).text));
    json_object_set_new(row, "time_uncertain", json_boolean(run->latest->time_uncertain));
    return row;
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
    const struct roster *roster = query->roster;
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++)
        if (roster_is_latest(roster, run))
            json_array_append_new(rows, describe(run));
    query_write_rows(
        query, rows, columns,
        "No device matches. Start an agent with --collector or --output, or loosen the filters.");
}
