/* Plans the events of --also-sample, each of which drives a profile of its own. */
#pragma once

#include "agent/sources/counters/counter_plan.h"

/* Needs each core's sample_event. It fails with -EINVAL for a wrong request; what a core lacks is left out.
 */
int also_sampled_plan(struct counter_plan *plan, const char *list, const struct catalogue *catalogue,
                      struct error *error);

/* Whether any core samples the event in that position. */
bool also_sampled_anywhere(const struct counter_plan *plan, size_t position);

/* Returns whether any is left out. */
bool also_sampled_log_left_out(const struct core_plan *plan);
