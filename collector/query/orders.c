/* `query orders`: each order of the range, and how far each selected box has got with it. */
#include "collector/base/json_fields.h"
#include "collector/base/timestamp.h"
#include "collector/orders/given.h"
#include "collector/query/query.h"
#include "common/clock.h"

/* By device, and then by order. */
static void add_answers(void *answers, const struct scanned_batch *batch)
{
    for (size_t i = 0; i < batch->body->n_events; i++) {
        const WireEvent *event = batch->body->events[i];
        if (!event->order || event->order->state == WIRE_ORDER(GIVEN))
            continue;
        json_t *fields = order_event_fields(event->order);
        int64_t time_ns = batch->end_ns - (int64_t)event->age_ns;
        if (!json_object_get(answers, batch->run->device))
            json_object_set_new(answers, batch->run->device, json_object());
        json_t *orders = json_object_get(answers, batch->run->device);
        json_t *before = json_object_get(orders, field_text(fields, "order"));
        json_object_set_new(fields, event->order->state == WIRE_ORDER(RUNNING) ? "started" : "ended",
                            json_string(timestamp_format(time_ns).text));
        json_object_set_new(fields, "answered_ns", json_integer(time_ns));
        if (event->order->state == WIRE_ORDER(DONE))
            json_object_update_missing(fields, before);
        json_object_set_new(orders, field_text(fields, "order"), fields);
    }
}

static void set_state(json_t *row, const char *state, const char *reason)
{
    json_object_update_new(row, json_pack("{ss ss}", "state", state, "reason", reason));
}

static json_t *describe(const struct given_order *given, const struct run *run, json_t *answer)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    json_t *row =
        json_pack("{ss ss}", "device", run->device, "time", timestamp_format((int64_t)given->order.id).text);
    json_object_update(row, given->fields);
    json_object_update(row, answer);
    if (!answer && now_ns - (int64_t)given->order.id > ORDER_WAIT_NS)
        set_state(row, "expired", "the box was silent, or its agent is from before 0.2");
    else if (!answer)
        set_state(row, "waiting", "it goes with the answer to the box's next batch");
    else if (strcmp(field_text(row, "state"), "running") == 0 &&
             now_ns - field_number(row, "answered_ns") > given->order.duration_ms * NS_PER_MS + 5 * NS_PER_S)
        set_state(row, "done", "its time is over, though the box has not said so yet");
    json_object_del(row, "answered_ns");
    return row;
}

void query_orders(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
        {"DEVICE", "device"},
        {"STATE", "state"},
        {"FOR", "duration_ns"},
        {"HZ", "frequency"},
        {"WAITS", "waits"},
        {"GROWTH", "growth"},
        {"EVENT", "also_sample"},
        {"BY", "operator"},
        {"REASON", "reason"},
        {0},
    };
    struct store_selection since = query->roster->selection;
    struct given_orders orders = {0};
    struct roster roster;
    json_t *answers = json_object();
    json_t *rows = json_array();
    given_orders_read(&orders, query->querier->store, since.from_ns, since.to_ns);
    since.to_ns = INT64_MAX;
    roster_read(&roster, query->querier->store, &since);
    if (orders.list.size)
        scan_roster(&roster, &(struct scan){.class = BATCH_EVENTS, .batch = add_answers, .context = answers});
    roster_free(&roster);
    since.from_ns = INT64_MIN; /* a silent box is waiting too */
    roster_read(&roster, query->querier->store, &since);
    FOR_EACH_GIVEN (given, &orders) {
        for (const struct run *run = roster.runs; run < roster.runs + roster.run_count; run++) {
            json_t *answer =
                json_object_get(json_object_get(answers, run->device), field_text(given->fields, "order"));
            if (roster_is_latest(&roster, run) && (answer || given_order_is_for(given, run)))
                json_array_append_new(rows, describe(given, run, answer));
        }
    }
    query_write_rows(query, rows, columns, "No order matches. `perfmote-collector order` gives one.");
    roster_free(&roster);
    json_decref(answers);
    given_orders_free(&orders);
}
