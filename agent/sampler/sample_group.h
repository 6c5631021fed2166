/* Turns a core's plan into the group of events that samples it. */
#pragma once

#include "agent/encode/branch_columns.h"
#include "agent/settings.h"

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
