/* Keeps the table of spells, which roster.h describes, in step with the nodes. */
#pragma once

#include "collector/sqlite/nodes.h"

/* Enters a node's batches under a description, and returns its key. */
uint64_t spell_note(const struct forest *forest, const char *description, const struct stretch *stretch,
                    int64_t longest_span_ns);

/* Enters what a batch says of its run's hardware, if anything. */
void spell_note_hardware(struct database *store, int64_t run, const char *hardware);
