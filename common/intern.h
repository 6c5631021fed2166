/* Numbers distinct byte strings 0, 1, 2... in the order they first come, within a fixed capacity. Keys are
 * kept at 8-byte alignment, so a key may be a struct or an array of words. */
#pragma once

#include "common/arena.h"
#include "common/hash.h"

#define INTERN_FULL UINT32_MAX

struct intern_span {
    uint32_t offset;
    uint32_t size;
};

struct intern {
    uint32_t *slots; /* a key's number plus 1 below its tag, or 0 */
    struct intern_span *spans;
    uint8_t *bytes;
    uint32_t
        slot_count; /* in use: once cleared, a table keeps to as few as it needs, which spares the caches */
    uint32_t tag_mask;
    uint32_t capacity;
    uint32_t count;
    size_t bytes_capacity;
    size_t bytes_used;
};

void intern_init(struct intern *table, struct arena *arena, uint32_t capacity, size_t bytes_capacity);
void intern_clear(struct intern *table);

/* The key's number, or INTERN_FULL if the key is new and there is no room. */
uint32_t intern_add(struct intern *table, const void *key, size_t size);

/* The key's number, or INTERN_FULL if it is not there. */
uint32_t intern_find(const struct intern *table, const void *key, size_t size);

/* The same where all keys are of this size, a multiple of 8, which the compiler knows. */
static inline uint32_t intern_find_fixed(const struct intern *table, const void *key, size_t size)
{
    uint64_t hash = hash_bytes(0, key, size);
    for (uint32_t slot = (uint32_t)((hash >> 32) * table->slot_count >> 32); table->slots[slot];
         slot = slot + 1 == table->slot_count ? 0 : slot + 1) {
        uint32_t number = (table->slots[slot] ^ ((uint32_t)hash & table->tag_mask)) - 1;
        if (number < table->count && memcmp(table->bytes + number * size, key, size) == 0)
            return number;
    }
    return INTERN_FULL;
}

static inline const void *intern_key(const struct intern *table, uint32_t number)
{
    return table->bytes + table->spans[number].offset;
}

static inline size_t intern_size(const struct intern *table, uint32_t number)
{
    return table->spans[number].size;
}
