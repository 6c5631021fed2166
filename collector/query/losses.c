/* `query losses`: what all the selected devices have lost, in one line. */
#include "collector/query/losses.h"

#include "collector/base/json_fields.h"
#include "collector/query/query.h"

const char *const loss_keys[] = {"samples_seen", "samples_dropped", "batches_missing", "events_dropped",
                                 "runs_unclean"};

void query_losses(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICES", "devices"},
        {"WITH LOSSES", "devices_with_losses"},
        {"SEEN", "samples_seen"},
        {"DROPPED", "samples_dropped"},
        {"MISSING", "batches_missing"},
        {"EVENTS DROPPED", "events_dropped"},
        {"UNCLEAN", "runs_unclean"},
        {"WHY DROPPED", "dropped"},
        {0},
    };
    json_t *devices = query_health_rows(query);
    json_t *total = json_pack("{sI si s{}}", "devices", (json_int_t)json_array_size(devices),
                              "devices_with_losses", 0, "dropped");
    for (size_t key = 0; key < COUNT_OF(loss_keys); key++)
        field_add(total, loss_keys[key], 0);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        json_t *health = json_array_get(devices, i);
        bool lost = false;
        for (size_t key = 0; key < COUNT_OF(loss_keys); key++) {
            field_add(total, loss_keys[key], field_number(health, loss_keys[key]));
            lost |= key > 0 && field_number(health, loss_keys[key]);
        }
        field_add(total, "devices_with_losses", lost);
        const char *reason;
        json_t *count;
        json_object_foreach (json_object_get(health, "dropped"), reason, count)
            field_add(json_object_get(total, "dropped"), reason, json_integer_value(count));
    }
    json_t *rows = json_pack("[o]", total);
    query_write_rows(query, rows, columns, "");
    json_decref(devices);
}
