/* What operators have done. Each act is stored as a batch of one event, so every store, copy and backup has
 * it, and so does every collector of a store. */
#pragma once

#include "collector/store/scan.h"

/* Appends the batch, which is dated now. */
void trail_write(struct buffer *out, WireEvent *event);

/* Visits the batches of the acts of that time. */
void trail_read(struct store *store, int64_t from_ns, int64_t to_ns,
                void (*visit)(void *context, const struct scanned_batch *batch), void *context);
