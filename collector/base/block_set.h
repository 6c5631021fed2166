/* A set of blocks from malloc, kept as a bit for each place where one may start. It costs under 2% of the
 * addresses that they span, and nothing in the blocks themselves, so any code may free them. */
#pragma once

#include "common/base.h"

enum {
    BLOCK_SET_BUCKETS = 1024
};

/* Zero-initialised, it is empty. */
struct block_set {
    struct block_region *buckets[BLOCK_SET_BUCKETS];
    size_t own_bytes;
};

/* False if the set could not grow. */
bool block_set_add(struct block_set *set, void *block);

/* Returns whether it was there. */
bool block_set_remove(struct block_set *set, const void *block);
void block_set_clear(struct block_set *set, bool frees_blocks);
