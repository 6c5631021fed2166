/* Turns a core's plan into the groups of events that sample it. */
#pragma once

#include "agent/pipeline/aggregate/stream.h"
#include "agent/sources/counters/counter_plan.h"

/* The core whose sample metric the profiles describe, or NULL. Cores that define it otherwise read nothing.
 */
const struct core_plan *sample_group_reading_core(const struct counter_plan *plan);

/* The events that are logged with branches, by slot: those of the first core that logs any. Cores that would
 * log others log none. */
struct logged_events sample_group_logged(const struct counter_plan *plan);

/* Whether any core has branch stacks. */
bool sample_group_has_branches(const struct counter_plan *plan);

void sample_group_describe(struct sample_group *group, const struct settings *settings,
                           const struct counter_plan *plan, const struct core_plan *core);

/* The same for the event of --also-sample in that position. */
void sample_group_describe_also(struct sample_group *group, const struct settings *settings,
                                const struct core_plan *core, size_t position);

/* The main one, and those of --also-sample that some core has. */
uint32_t sample_group_streams(const struct counter_plan *plan);
