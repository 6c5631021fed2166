/* A quick 64-bit hash. Its values are stored (derived build ids, table keys and digests), so it must never
 * change. It is no defence against chosen collisions. */
#pragma once

#include <string.h>

#include "common/base.h"

static inline uint64_t hash_word(uint64_t state, uint64_t word)
{
    const uint64_t factor = 0x9e3779b97f4a7c15;
    uint64_t mixed = state ^ word ^ 0x243f6a8885a308d3;
#ifdef __SIZEOF_INT128__
    uint64_t upper = (uint64_t)((unsigned __int128)mixed * factor >> 64);
#else
    uint64_t middle = (mixed >> 32) * (uint32_t)factor + ((mixed & UINT32_MAX) * (uint32_t)factor >> 32);
    uint64_t upper = (mixed >> 32) * (factor >> 32) + (middle >> 32) +
                     (((mixed & UINT32_MAX) * (factor >> 32) + (uint32_t)middle) >> 32);
#endif
    return mixed * factor ^ upper;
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
