/* An order, as both sides check it. */
#pragma once

#include "common/base.h"
#include "common/wire.h"

enum {
    ORDER_NAMES_BYTES = 128,
    ORDER_DURATION_MS_MAX = 24 * 3600 * 1000,
    ORDER_FREQUENCY_MAX = 10000,
    ORDER_EVENTS = 9,
};

struct order {
    uint64_t id;
    uint32_t duration_ms;
    uint32_t frequency;
    char waits[ORDER_NAMES_BYTES];
    char growth[ORDER_NAMES_BYTES];
    uint8_t event; /* a position in order_events */
    bool is_sound;
};

/* In perf's spelling, by the wire's numbers. The first is "". */
extern const char *const order_events[ORDER_EVENTS];

/* Takes any message. Of one that is not sound, only the id is kept. */
struct order order_read(const WireOrder *wire);

/* It points into the order. */
WireOrder order_write(const struct order *order);
