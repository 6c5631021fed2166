/* The orders that have been given, and which boxes they are for. */
#pragma once

#include "collector/store/roster.h"
#include "common/order.h"

/* A box that has sent nothing for this long after an order does not get it. */
#define ORDER_WAIT_NS (900 * NS_PER_S)

struct given_order {
    struct order order;
    json_t *fields;     /* as a query shows them */
    const char *device; /* these two are in the fields, or NULL */
    json_t *labels;
};

/* Oldest first. Zero-initialised, it is empty. */
struct given_orders {
    struct buffer list;
    int64_t read_ns;
};

#define FOR_EACH_GIVEN(given, orders)                                                                        \
    for (const struct given_order *(given) = BUFFER_ITEMS(&(orders)->list, struct given_order);              \
         (given) && (given) < BUFFER_ITEMS(&(orders)->list, struct given_order) +                            \
                                  BUFFER_COUNT(&(orders)->list, struct given_order);                         \
         (given)++)

/* Within a read of the store. */
void given_orders_read(struct given_orders *orders, struct store *store, int64_t from_ns, int64_t to_ns);
void given_orders_free(struct given_orders *orders);

/* The next order for the box that has sent a batch, or NULL. It reads the store again once a second. */
const struct order *given_orders_next(struct given_orders *orders, struct store *store,
                                      const struct store_batch *batch);

/* By the run's latest description. */
bool given_order_is_for(const struct given_order *given, const struct run *run);

/* The fields of an order's event. */
json_t *order_event_fields(const WireOrderEvent *event);
