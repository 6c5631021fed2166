/* Writes a profile as the wire's columns. Stacks are sorted, so that neighbours share their roots and offsets
 * become small deltas. One column exists at a time. */
#pragma once

#include "agent/pipeline/encode/column_writer.h"

/* How many samples of its stream the slice's rows hold. */
uint32_t profile_columns_samples(const struct profile *profile, struct profile_slice slice);

/* Appends those rows to the open batch, with only what they refer to. The span is that of the whole profile.
 */
void profile_columns_write(struct column_writer *writer, struct profile_slice slice, int64_t span_ns);
