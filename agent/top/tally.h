/* Adds up weights by key, for one refresh of `top`. */
#pragma once

#include "common/intern.h"

struct tally {
    struct intern keys;
    uint64_t *weights;
    uint64_t other; /* of the keys that found no room */
};

void tally_init(struct tally *tally, struct arena *arena, uint32_t capacity, size_t mean_key_bytes);
void tally_clear(struct tally *tally);
void tally_add(struct tally *tally, const void *key, size_t size, uint64_t weight);

/* Takes out the heaviest key that is left, and returns its weight; 0 when there is none. */
uint64_t tally_take_heaviest(struct tally *tally, const void **key);
