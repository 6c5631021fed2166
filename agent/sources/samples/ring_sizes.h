/* How large the rings are, and how much of the stack each sample carries. The kernel takes that much of the
 * ring for every sample of a user task, whatever the stack's depth, so the rate and the budget decide it. */
#pragma once

#include "agent/sources/allotment.h"
#include "agent/sources/samples/cpu_rings.h"
#include "agent/sources/samples/sample_group.h"

/* With rings of at most that size. */
struct stack_copies ring_sizes_copies(const struct settings *settings, const struct counter_plan *plan,
                                      size_t ring_bytes_max);

struct ring_sizes ring_sizes_plan(const struct settings *settings, const struct counter_plan *plan,
                                  const struct allotment *allotment);
