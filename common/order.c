#include "common/order.h"

const char *const order_events[ORDER_EVENTS] = {
    "",       "page-faults",  "major-faults", "context-switches", "cpu-migrations",
    "cycles", "instructions", "cache-misses", "branch-misses"};

static bool read_names(char names[ORDER_NAMES_BYTES], WireBytes wire)
{
    for (size_t i = 0; i < wire.len; i++) {
        if (i + 1 == ORDER_NAMES_BYTES || wire.data[i] < ' ')
            return false;
        names[i] = (char)wire.data[i];
    }
    return true;
}

/* A field that is not known may be one that limits the rest. */
struct order order_read(const WireOrder *wire)
{
    struct order order = {wire->id, wire->duration_ms, wire->frequency, .event = (uint8_t)wire->also_sample};
    order.is_sound = !wire->base.n_unknown_fields && order.duration_ms &&
                     order.duration_ms <= ORDER_DURATION_MS_MAX && order.frequency <= ORDER_FREQUENCY_MAX &&
                     (unsigned)wire->also_sample < ORDER_EVENTS && read_names(order.waits, wire->waits) &&
                     read_names(order.growth, wire->growth);
    return order.is_sound ? order : (struct order){.id = wire->id};
}

WireOrder order_write(const struct order *order)
{
    WireOrder wire = WIRE_INIT(ORDER);
    wire.id = order->id;
    wire.duration_ms = order->duration_ms;
    wire.frequency = order->frequency;
    wire.waits = wire_text(order->waits);
    wire.growth = wire_text(order->growth);
    wire.also_sample = order->event;
    return wire;
}
