/* Writes a profile's branches as the wire's columns. They stay in the order in which they were first seen,
 * which follows the code and so keeps deltas small. */
#pragma once

#include "agent/pipeline/encode/column_writer.h"

/* How many of the slice's edges and runs are of its stream. */
uint32_t branch_columns_count(const struct profile *profile, struct profile_slice slice);

/* Appends them to the open batch, with only what they refer to. */
void branch_columns_write(struct column_writer *writer, struct profile_slice slice);
