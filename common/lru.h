/* A fixed number of equal-sized entries, found by a 64-bit key and kept in order of use. Entries never move.
 * The owner decides what to evict when it is full, since only the owner knows what an entry holds. */
#pragma once

#include "common/arena.h"

/* The first member of every entry. Links are an entry's position plus 1, or 0. */
struct lru_entry {
    uint64_t key;
    uint16_t chain;
    uint16_t newer;
    uint16_t older;
};

enum {
    LRU_CAPACITY_MAX = UINT16_MAX
};

struct lru {
    uint8_t *entries;
    uint16_t *buckets;
    size_t entry_size;
    uint32_t capacity;
    uint32_t count;
    uint32_t touched; /* entries that have ever been in use */
    uint16_t newest;
    uint16_t oldest;
    uint16_t spare;
};

void lru_init(struct lru *table, struct arena *arena, uint32_t capacity, size_t entry_size);

/* lru_use also makes the entry the newest. Both return NULL if the key is not there. */
void *lru_find(const struct lru *table, uint64_t key);
void *lru_use(struct lru *table, uint64_t key);

/* A zeroed entry for a key that is not there, or NULL when the table is full. */
void *lru_add(struct lru *table, uint64_t key);
void lru_remove(struct lru *table, void *entry);

/* Makes the entry the oldest. */
void lru_demote(struct lru *table, void *entry);

/* Walks from the oldest entry to the newest; NULL ends the walk. */
void *lru_oldest(const struct lru *table);
void *lru_newer(const struct lru *table, const void *entry);

static inline bool lru_full(const struct lru *table)
{
    return table->count == table->capacity;
}
