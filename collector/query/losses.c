/* `query losses`: what all the selected devices have lost, in one line. */

#include "collector/query/query.h"

json_t *query_loss_fields(const struct health *health)
{
    const struct flow *samples = &health->flows[BATCH_MEASUREMENTS];
    return json_pack("{sI sI sI sI sI sI}", "samples_seen", (json_int_t)flow_seen(samples), "samples_dropped",
                     (json_int_t)samples->dropped, "batches_missing", (json_int_t)health->batches_missing,
                     "events_dropped", (json_int_t)health->flows[BATCH_EVENTS].dropped, "runs_unclean",
                     (json_int_t)health->runs_unclean, "runs_silent", (json_int_t)health->runs_silent);
}

int64_t query_samples_dropped(struct query *query, const char *event)
{
    struct fleet_books books = books_read(query->roster);
    struct device_books total = books_total(&books);
    int64_t dropped = health_dropped_of(&total.health, event);
    if (dropped)
        query_note_covered(query, "The count of dropped samples", total.extent);
    health_free(&total.health);
    books_free(&books);
    return dropped;
}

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
        {"WHY EVENTS DROPPED", "events_dropped_by"},
        {0},
    };
    struct fleet_books books = books_read(query->roster);
    struct device_books total = books_total(&books);
    json_t *row = json_pack("{sI sI so}", "devices", (json_int_t)books_count(&books, NULL),
                            "devices_with_losses", (json_int_t)books_count(&books, health_has_losses),
                            "dropped", query_reason_fields(&total.health.flows[BATCH_MEASUREMENTS].why));
    json_object_update_new(row, query_loss_fields(&total.health));
    json_object_set_new(row, "events_dropped_by", query_reason_fields(&total.health.flows[BATCH_EVENTS].why));
    json_object_set_new(row, "streams", query_stream_fields(&total.health));
    query_mark_covered(query, row, total.extent);
    query_write_rows(query, json_pack("[o]", row), columns, "");
    query_note_covered(query, "The answer", total.extent);
    health_free(&total.health);
    books_free(&books);
}
