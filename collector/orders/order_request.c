#include "collector/orders/order_request.h"

#include <errno.h>

#include "collector/base/label_flag.h"
#include "collector/export/listing.h"
#include "collector/orders/trail.h"
#include "common/clock.h"
#include "common/units.h"

enum {
    LABELS_MAX = 16
};

static int set_duration(void *field, const char *value, struct error *error)
{
    int64_t duration_ns = 0;
    int result = units_parse_duration(value, &duration_ns, error);
    if (result == 0 && (duration_ns < NS_PER_S || duration_ns > ORDER_DURATION_MS_MAX * NS_PER_MS))
        return error_set(error, EINVAL, "'%s' is out of range; an order lasts from 1s to 24h", value);
    *(uint32_t *)field = (uint32_t)(duration_ns / NS_PER_MS);
    return result;
}

static int set_frequency(void *field, const char *value, struct error *error)
{
    uint64_t hertz = 0;
    int result = units_parse_count(value, 1, ORDER_FREQUENCY_MAX, &hertz, error);
    *(uint32_t *)field = (uint32_t)hertz;
    return result;
}

static int add_process(void *field, const char *value, struct error *error)
{
    return flag_add_processes(field, ORDER_NAMES_BYTES, value, error);
}

static int set_event(void *field, const char *value, struct error *error)
{
    int position = flag_choose(value, order_events + 1, ORDER_EVENTS - 1, error);
    *(uint8_t *)field = (uint8_t)(GREATER(position, -1) + 1);
    return LESSER(position, 0);
}

#define FIELD(name) offsetof(struct order_request, name)

const struct flag order_flags[] = {
    {"device", "NAME", "For this box, or all with this host name", flag_set_text, FIELD(device), false},
    {"label", "KEY=VALUE", "For the boxes with this label; repeatable", label_flag_add, FIELD(labels), true},
    {"for", "TIME", "How long each box is to keep it up", set_duration, FIELD(order.duration_ms), false},
    {"frequency", "HZ", "Samples a second on each CPU", set_frequency, FIELD(order.frequency), false},
    {"waits", "NAME", "Where this process waits; repeatable, or with commas", add_process, FIELD(order.waits),
     true},
    {"growth", "NAME", "Where this process takes memory that it keeps; repeatable, or with commas",
     add_process, FIELD(order.growth), true},
    {"also-sample", "EVENT", "Another profile, as of page-faults or cache-misses", set_event,
     FIELD(order.event), false},
    {0},
};

int order_request_check(const struct order_request *request, struct error *error)
{
    const struct order *order = &request->order;
    const WireOrder wire = order_write(order);
    const char *fault = NULL;
    if (!request->device && !request->labels)
        fault = "say which boxes, with --device NAME or --label KEY=VALUE";
    else if (json_object_size(request->labels) > LABELS_MAX)
        fault = "no box has more than 16 labels; give fewer";
    else if (!order->duration_ms)
        fault = "say for how long, as in --for 2m";
    else if (!order->frequency && !*order->waits && !*order->growth && !order->event)
        fault = "say what for, with --frequency, --waits, --growth or --also-sample";
    else if (!order_read(&wire).is_sound)
        fault = "a process's name has a control character; leave it out";
    return fault ? error_set(error, EINVAL, "%s", fault) : 0;
}

static size_t count_boxes(const struct order_request *request, struct store *store)
{
    struct roster roster;
    size_t count = 0;
    roster_read(&roster, store,
                &(struct store_selection){request->device, NULL, INT64_MIN, .to_ns = INT64_MAX});
    for (const struct run *run = roster.runs; run < roster.runs + roster.run_count; run++)
        count += roster_is_latest(&roster, run) && strcmp(run->host, STORE_TRAIL_DEVICE) != 0 &&
                 description_has_labels(run->latest->description, request->labels);
    roster_free(&roster);
    return count;
}

/* Another collector's clock may be ahead. */
static uint64_t next_id(struct store *store)
{
    struct given_orders orders = {0};
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    uint64_t id = (uint64_t)now_ns;
    given_orders_read(&orders, store, now_ns - ORDER_WAIT_NS, INT64_MAX);
    FOR_EACH_GIVEN (given, &orders)
        id = GREATER(id, given->order.id + 1);
    given_orders_free(&orders);
    return id;
}

int order_request_give(struct order_request *request, struct store *store, const char *operator_name,
                       struct buffer *batch, struct buffer *answer, struct error *error)
{
    size_t boxes = count_boxes(request, store);
    if (!boxes)
        return error_set(error, ENOENT, "no box has that name and those labels; `query devices` lists them");
    request->order.id = next_id(store);
    WireOrder order = order_write(&request->order);
    WireOrderEvent given = WIRE_INIT(ORDER_EVENT);
    WireLabel labels[LABELS_MAX];
    WireLabel *pointers[LABELS_MAX];
    const char *key;
    json_t *value;
    given.order = &order;
    given.operator_name = wire_text(operator_name);
    given.device = wire_text(request->device ? request->device : "");
    given.labels = pointers;
    json_object_foreach (request->labels, key, value) {
        WireLabel *label = pointers[given.n_labels] = &labels[given.n_labels];
        *label = (WireLabel)WIRE_INIT(LABEL);
        label->key = wire_text(key);
        label->value = wire_text(json_string_value(value));
        given.n_labels++;
    }
    WireEvent *event = WIRE_SUBJECT(order, &given);
    event->kind = WIRE_EVENT(ORDER);
    trail_write(batch, event);
    json_t *fields = order_event_fields(&given);
    json_object_set_new(fields, "devices", json_integer((json_int_t)boxes));
    listing_write_json(answer, fields);
    json_decref(fields);
    return 0;
}
