/* What leaves the spool undelivered, by damage or by the cap, and how it is entered in the ledger. */
#pragma once

#include "agent/courier/spool.h"

/* The header is what the damaged part claims, or zeros. */
void spool_count_damage(struct spool *spool, const struct segment *segment, const struct batch_header *claim);

/* A file that is empty, or has been cut short of what was read of it, has no damaged part to show for that.
 */
void spool_count_shrinkage(struct spool *spool, const struct segment *segment);

/* Drops a segment, or all but its first batch. Returns a negative errno. */
int spool_evict(struct spool *spool, struct segment victim);
