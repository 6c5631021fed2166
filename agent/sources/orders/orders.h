/* Carries out the collector's orders, or says why not. One runs at a time, and ends by the box's own clock.
 */
#pragma once

#include "agent/sources/source.h"
#include "common/order.h"

struct orders {
    struct scene *scene;
    struct order latest; /* the owner puts each one here */
    uint64_t running_id; /* or 0 */
    int64_t end_ns;
    int64_t lowered_ns; /* the governor's total at its start */
};

extern const struct source order_source;
