/* Writes a profile's branches as the wire's columns. They stay in the order in which they were first seen,
 * which follows the code and so keeps deltas small. */
#pragma once

#include "agent/encode/column_writer.h"

/* The events that are logged with each branch, in slot order. */
struct logged_events {
    const char *names[BRANCH_SLOTS_MAX];
    uint32_t count;
};

/* How many of the slice's edges and runs are of its event. */
uint32_t branch_columns_count(const struct profile *profile, struct profile_slice slice);

/* Appends them to the open batch, with only what they refer to. */
void branch_columns_write(struct column_writer *writer, struct profile_slice slice, const char *event,
                          const struct logged_events *logged);
