#include "collector/base/block_set.h"

#include <stdlib.h>

enum {
    PLACE_BYTES = 8, /* no allocator aligns to less */
    WORD_PLACES = 64,
    REGION_WORDS = 512,
    REGION_BYTES = REGION_WORDS * WORD_PLACES * PLACE_BYTES,
};

struct block_region {
    struct block_region *next;
    uintptr_t start;
    uint64_t words[REGION_WORDS];
};

/* The link to the address's region, which is NULL if there is none yet. */
static struct block_region **link_for(struct block_set *set, uintptr_t address)
{
    struct block_region **link = &set->buckets[address / REGION_BYTES % BLOCK_SET_BUCKETS];
    while (*link && address - (*link)->start >= REGION_BYTES)
        link = &(*link)->next;
    return link;
}

static uint64_t *word_for(struct block_region *region, uintptr_t address)
{
    return &region->words[address % REGION_BYTES / PLACE_BYTES / WORD_PLACES];
}

static uint64_t bit_for(uintptr_t address)
{
    return UINT64_C(1) << (address / PLACE_BYTES % WORD_PLACES);
}

bool block_set_add(struct block_set *set, void *block)
{
    uintptr_t address = (uintptr_t)block;
    struct block_region **link = link_for(set, address);
    if (!*link) {
        *link = calloc(1, sizeof(**link));
        if (!*link)
            return false;
        (*link)->start = address - address % REGION_BYTES;
        set->own_bytes += sizeof(**link);
    }
    *word_for(*link, address) |= bit_for(address);
    return true;
}

bool block_set_remove(struct block_set *set, const void *block)
{
    uintptr_t address = (uintptr_t)block;
    struct block_region *region = *link_for(set, address);
    if (!region || !(*word_for(region, address) & bit_for(address)))
        return false;
    *word_for(region, address) &= ~bit_for(address);
    return true;
}

static void free_blocks(const struct block_region *region)
{
    for (size_t word = 0; word < REGION_WORDS; word++) {
        for (uint64_t bits = region->words[word]; bits; bits &= bits - 1) {
            size_t place = word * WORD_PLACES + (size_t)__builtin_ctzll(bits);
            free((void *)(region->start + place * PLACE_BYTES)); /* NOLINT(performance-no-int-to-ptr) */
        }
    }
}

void block_set_clear(struct block_set *set, bool frees_blocks)
{
    for (size_t bucket = 0; bucket < BLOCK_SET_BUCKETS; bucket++) {
        for (struct block_region *region; (region = set->buckets[bucket]);) {
            set->buckets[bucket] = region->next;
            if (frees_blocks)
                free_blocks(region);
            free(region);
        }
    }
    set->own_bytes = 0;
}
