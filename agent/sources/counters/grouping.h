/* Puts a core's wants to the planner, and its answer into the core's plan. */
#pragma once

#include "agent/sources/counters/counter_plan.h"

/* `held` is how many general counters are taken to be in another program's hands. */
void grouping_arrange(struct core_plan *plan, unsigned held);

/* Warns of each want that is left out. Returns whether there is any. */
bool grouping_log_left_out(const struct core_plan *plan);
