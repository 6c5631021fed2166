#include "agent/top/tally.h"

void tally_init(struct tally *tally, struct arena *arena, uint32_t capacity, size_t mean_key_bytes)
{
    *tally = (struct tally){.weights = ARENA_ARRAY(arena, uint64_t, capacity)};
    intern_init(&tally->keys, arena, capacity, capacity * mean_key_bytes);
}

void tally_clear(struct tally *tally)
{
    intern_clear(&tally->keys);
    tally->other = 0;
}

void tally_add(struct tally *tally, const void *key, size_t size, uint64_t weight)
{
    uint32_t known = tally->keys.count;
    uint32_t number = intern_add(&tally->keys, key, size);
    if (number == INTERN_FULL)
        tally->other += weight;
    else
        tally->weights[number] = (number < known ? tally->weights[number] : 0) + weight;
}

uint64_t tally_take_heaviest(struct tally *tally, const void **key)
{
    uint32_t heaviest = 0;
    for (uint32_t i = 1; i < tally->keys.count; i++)
        heaviest = tally->weights[i] > tally->weights[heaviest] ? i : heaviest;
    uint64_t weight = tally->keys.count ? tally->weights[heaviest] : 0;
    if (weight) {
        tally->weights[heaviest] = 0;
        *key = intern_key(&tally->keys, heaviest);
    }
    return weight;
}
