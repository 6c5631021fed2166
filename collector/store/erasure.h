/* What is to be deleted from a store for good, worked out from a roster of all time. */
#pragma once

#include "collector/store/roster.h"

/* A table that stays says that this has sent it. */
#define ERASURE_DEVICE "[deleted]"

struct erased_part {
    const char *host;
    uint8_t run[BATCH_RUN_BYTES];
    uint64_t spell_key; /* 0 for all of the run */
};

/* Zero-initialised, it is empty. It points into the rosters that it was made from. */
struct erasure {
    struct buffer parts;
    struct dictionary runs;  /* the id and the host of each part */
    struct dictionary hosts; /* of which nothing is to be left */
    bool drops_tables;       /* that those runs have sent; otherwise only their sender's name goes */
};

#define FOR_EACH_ERASED(part, erasure)                                                                       \
    for (const struct erased_part *(part) = BUFFER_ITEMS(&(erasure)->parts, struct erased_part);             \
         (part) && (part) < BUFFER_ITEMS(&(erasure)->parts, struct erased_part) +                            \
                                BUFFER_COUNT(&(erasure)->parts, struct erased_part);                         \
         (part)++)

/* Adds the selected spells of a run. */
void erasure_add(struct erasure *erasure, const struct run *run);

/* After the last run. The roster is of the whole store. */
void erasure_find_hosts(struct erasure *erasure, const struct roster *all);

void erasure_free(struct erasure *erasure);

/* Whether a table's chunk was sent by what goes. It needs only the header. */
bool erasure_has_sender(const struct erasure *erasure, WireBytes chunk);

/* The chunk as ERASURE_DEVICE's, in the buffer; or nothing if it is damaged. */
WireBytes erasure_disown(WireBytes chunk, struct buffer *out);
