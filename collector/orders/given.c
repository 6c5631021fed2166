#include "collector/orders/given.h"

#include <inttypes.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/orders/trail.h"
#include "collector/store/backend.h"
#include "collector/store/box_names.h"
#include "common/clock.h"

static json_t *text_or_null(WireBytes text)
{
    return text.len ? box_text_json(text) : json_null();
}

json_t *order_event_fields(const WireOrderEvent *event)
{
    static const char *const states[] = {"given", "running", "done", "refused"};
    const struct order order = order_read(event->order);
    json_t *fields = json_pack("{so ss so}", "order", json_sprintf("%" PRIx64, order.id), "state",
                               (unsigned)event->state < COUNT_OF(states) ? states[event->state] : "unknown",
                               "reason", text_or_null(event->reason));
    if (event->state != WIRE_ORDER(GIVEN))
        return fields;
    struct buffer key = {0};
    json_t *labels = json_object();
    for (size_t i = 0; i < event->n_labels; i++)
        json_object_set_new(labels, box_text(&key, event->labels[i]->key),
                            box_text_json(event->labels[i]->value));
    buffer_free(&key);
    json_object_update_new(fields, json_pack("{so so so sI so? so so ss?}", "operator",
                                             box_text_json(event->operator_name), "for_device",
                                             text_or_null(event->device), "for_labels", labels, "duration_ns",
                                             (json_int_t)(order.duration_ms * NS_PER_MS), "frequency",
                                             order.frequency ? json_integer(order.frequency) : NULL, "waits",
                                             text_or_null(wire_text(order.waits)), "growth",
                                             text_or_null(wire_text(order.growth)), "also_sample",
                                             order.event ? order_events[order.event] : NULL));
    return fields;
}

static void add_batch(void *orders, const struct scanned_batch *batch)
{
    for (size_t i = 0; i < batch->body->n_events; i++) {
        const WireOrderEvent *event = batch->body->events[i]->order;
        if (!event || event->state != WIRE_ORDER(GIVEN))
            continue;
        json_t *fields = order_event_fields(event);
        *BUFFER_PUSH(&((struct given_orders *)orders)->list, struct given_order) = (struct given_order){
            order_read(event->order), fields, json_string_value(json_object_get(fields, "for_device")),
            json_object_get(fields, "for_labels")};
    }
}

static int by_id(const void *left, const void *right)
{
    return ORDER(((const struct given_order *)left)->order.id, ((const struct given_order *)right)->order.id);
}

void given_orders_read(struct given_orders *orders, struct store *store, int64_t from_ns, int64_t to_ns)
{
    given_orders_free(orders);
    trail_read(store, from_ns, to_ns, add_batch, orders);
    if (orders->list.size)
        qsort(orders->list.bytes, BUFFER_COUNT(&orders->list, struct given_order), sizeof(struct given_order),
              by_id);
    orders->read_ns = monotonic_ns();
}

void given_orders_free(struct given_orders *orders)
{
    FOR_EACH_GIVEN (given, orders)
        json_decref(given->fields);
    buffer_free(&orders->list);
}

static void add_box(void *names, const char *host, const char *hardware)
{
    box_names_add(names, host, hardware);
}

/* Only a name with an id needs the store, which has the other boxes of that host name. */
static bool is_named(struct store *store, const struct store_batch *batch, const char *wanted)
{
    struct buffer text = {0};
    struct box_names names = {0};
    const char *host = box_text(&text, wire_text(batch->header.device));
    size_t length = box_name_host_length(wanted);
    bool matches = strcmp(host, wanted) == 0;
    if (!matches && length == strlen(host) && strncmp(host, wanted, length) == 0) {
        store->backend->boxes(store, host, add_box, &names);
        box_names_count(&names);
        matches = box_name_matches(box_names_find(&names, host, batch->box.hardware), wanted);
    }
    box_names_free(&names);
    buffer_free(&text);
    return matches;
}

const struct order *given_orders_next(struct given_orders *orders, struct store *store,
                                      const struct store_batch *batch)
{
    if (!batch->box.description || batch->header.flags & BATCH_CLOSING)
        return NULL;
    if (!orders->read_ns || monotonic_ns() - orders->read_ns > NS_PER_S)
        given_orders_read(orders, store, clock_ns(CLOCK_REALTIME) - ORDER_WAIT_NS, INT64_MAX);
    FOR_EACH_GIVEN (given, orders)
        if (given->order.id > batch->last_order &&
            (!given->device || is_named(store, batch, given->device)) &&
            description_has_labels(batch->box.description, given->labels))
            return &given->order;
    return NULL;
}

bool given_order_is_for(const struct given_order *given, const struct run *run)
{
    size_t length = given->device ? box_name_host_length(given->device) : 0;
    bool is_named = !given->device || strcmp(given->device, run->device) == 0 ||
                    strcmp(given->device, run->host) == 0 ||
                    (length == strlen(run->device) && strncmp(given->device, run->device, length) == 0);
    return is_named && description_has_labels(run->latest->description, given->labels);
}
