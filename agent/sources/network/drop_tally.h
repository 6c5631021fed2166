/* The kernel's running counts of dropped packets, wherever they come from, and how much of each has been
 * told. */
#pragma once

#include "agent/sources/figure_sheet.h"
#include "common/lru.h"

struct drop_tally {
    struct lru counts;
    struct figure_sheet *sheet; /* NULL for the first reading, of which nothing is told */
    uint32_t since_ms;
    uint64_t dropped;  /* in this reading */
    uint64_t unplaced; /* of those, the ones for which the sheet had no room */
};

void drop_tally_init(struct drop_tally *tally, struct arena *arena, uint32_t capacity);

/* By how much the count with that key has risen. Call it for each count at each reading. */
uint64_t drop_tally_rise(struct drop_tally *tally, uint64_t key, uint64_t total);
void drop_tally_forget(struct drop_tally *tally, uint64_t key);

/* The interface and the place are "" if they are not known. */
void drop_tally_tell(struct drop_tally *tally, uint64_t count, const char *reason, const char *interface,
                     const char *place);

/* Ends a reading. */
void drop_tally_finish(struct drop_tally *tally);
