#include "common/intern.h"

#include <string.h>

#include "common/hash.h"

enum {
    SLOTS_LEAST = 64
};

static uint32_t slots_for(uint32_t keys)
{
    return keys + keys / 2 + 1;
}

void intern_init(struct intern *table, struct arena *arena, uint32_t capacity, size_t bytes_capacity)
{
    *table = (struct intern){
        .slot_count = slots_for(capacity),
        .tag_mask = ~(UINT32_MAX >> __builtin_clz(capacity | 1)),
        .capacity = capacity,
        .bytes_capacity = round_up(bytes_capacity, 8),
    };
    table->slots = ARENA_ARRAY(arena, uint32_t, table->slot_count);
    table->spans = ARENA_ARRAY(arena, struct intern_span, capacity);
    table->bytes = arena_take(arena, table->bytes_capacity);
}

/* Empties the slots, and takes enough for twice the keys that there are. */
static void renew_slots(struct intern *table)
{
    table->slot_count = LESSER(slots_for(table->capacity),
                               GREATER(slots_for(LESSER(2 * table->count, table->capacity)), SLOTS_LEAST));
    memset(table->slots, 0, table->slot_count * sizeof(*table->slots));
}

void intern_clear(struct intern *table)
{
    if (table->count)
        renew_slots(table);
    table->count = 0;
    table->bytes_used = 0;
}

static bool holds(const struct intern *table, uint32_t number, const uint8_t *key, size_t size)
{
    if (intern_size(table, number) != size)
        return false;
    /* A word at a time: musl's memcmp goes byte by byte. */
    const uint8_t *held = intern_key(table, number);
    for (; size >= 8; size -= 8, key += 8, held += 8)
        if (memcmp(held, key, 8) != 0)
            return false;
    return !size || memcmp(held, key, size) == 0;
}

/* The bits of a slot above any number hold a part of the key's hash, which spares a look at most other keys.
 */
static uint32_t *slot_for(const struct intern *table, const void *key, size_t size, uint32_t *tag)
{
    uint64_t hash = hash_bytes(0, key, size);
    *tag = (uint32_t)hash & table->tag_mask;
    uint32_t slot = (uint32_t)((hash >> 32) * table->slot_count >> 32);
    while (table->slots[slot] && ((table->slots[slot] & table->tag_mask) != *tag ||
                                  !holds(table, (table->slots[slot] ^ *tag) - 1, key, size)))
        slot = slot + 1 == table->slot_count ? 0 : slot + 1;
    return &table->slots[slot];
}

uint32_t intern_find(const struct intern *table, const void *key, size_t size)
{
    uint32_t tag;
    return (*slot_for(table, key, size, &tag) & ~table->tag_mask) - 1;
}

static void spread(struct intern *table)
{
    renew_slots(table);
    for (uint32_t number = 0, tag; number < table->count; number++) {
        uint32_t *slot = slot_for(table, intern_key(table, number), intern_size(table, number), &tag);
        *slot = tag | (number + 1);
    }
}

uint32_t intern_add(struct intern *table, const void *key, size_t size)
{
    uint32_t tag;
    uint32_t *slot = slot_for(table, key, size, &tag);
    if (*slot)
        return (*slot ^ tag) - 1;
    if (table->count == table->capacity || size > table->bytes_capacity - table->bytes_used)
        return INTERN_FULL;
    table->spans[table->count] = (struct intern_span){(uint32_t)table->bytes_used, (uint32_t)size};
    if (size)
        memcpy(table->bytes + table->bytes_used, key, size);
    table->bytes_used += round_up(size, 8);
    *slot = tag | ++table->count;
    if (slots_for(table->count) > table->slot_count)
        spread(table);
    return table->count - 1;
}
