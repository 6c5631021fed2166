/* Plans a core's branch stacks, and the events that it logs with each branch. */
#pragma once

#include "agent/sources/counters/counter_plan.h"

/* Call it once the sampling event is chosen. What the core lacks is left out with a reason, and only a wrong
 * request fails. */
int branch_plan_make(struct core_plan *plan, const struct counter_request *request,
                     const struct catalogue *catalogue, struct error *error);
