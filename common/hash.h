/* A quick 64-bit hash. Its values are stored (derived build ids, table keys and digests), so it must never
 * change. It is no defence against chosen collisions. */
#pragma once

#include <string.h>

#include "common/base.h"

static inline uint64_t hash_word(uint64_t state, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(state ^ word ^ 0x243f6a8885a308d3) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(uint64_t state, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t word;
    state = hash_word(state, size);
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        state = hash_word(state, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | bytes[size - 1];
    return hash_word(state, word);
}
