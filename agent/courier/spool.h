/* Batches that wait on disk for the uplink, within a cap on the blocks that they take.
 *
 * The folder is the only record of what is there, and is looked at again before each write. How far sending
 * has got is kept in the ledger and never on disk, so after a restart up to one segment is sent again, and
 * the collector ignores it. Whatever leaves the spool undelivered is entered in the ledger. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/courier/segment.h"

struct spool {
    int folder_fd;
    uint64_t cap_bytes; /* 0 if there is no spool */
    uint64_t block_bytes;
    struct ledger *ledger;
    struct segment writing[SEGMENT_KINDS];
    struct segment reading;
    bool has_oldest; /* false again once that batch has gone, also if an append has displaced it */
    struct batch_header oldest;
};

/* Reads what earlier runs left, and writes nothing. */
void spool_start(struct spool *spool, int folder_fd, uint64_t cap_bytes, struct ledger *ledger);

enum spool_outcome {
    SPOOL_KEPT,
    SPOOL_NO_ROOM, /* it is outranked, or past its kind's share */
};

/* Makes room by dropping what ranks lower, or is as high and older. Returns an outcome, or the disk's
 * negative errno. */
int spool_append(struct spool *spool, const struct batch_header *header, const uint8_t *batch);

/* Keeps a batch that is not to be sent again, if there is room to spare. */
void spool_set_aside(struct spool *spool, const struct batch_header *header, const uint8_t *batch);

/* Finds the next whole batch, and counts the damage before it. Sets has_oldest unless the spool is empty.
 * Returns a negative errno for a failure that may pass. */
int spool_find_oldest(struct spool *spool);

/* These need has_oldest. */
int spool_load_oldest(struct spool *spool, uint8_t *batch);
void spool_pop(struct spool *spool);

/* Leaves the rest of the oldest segment where it is, until the next run or the cap. */
void spool_pass_over(struct spool *spool);
