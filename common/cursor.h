/* Reads outside bytes within bounds. A read past the end gives zeros and sets `failed`, so a parser checks
 * once, when it is done. Numbers are little-endian, as both architectures and the wire are. */
#pragma once

#include <string.h>

#include "common/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the cursor does not swap bytes");

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

/* Steps over `size` bytes and returns where they start, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, size_t size)
{
    if (size > cursor->left) {
        cursor->failed = true;
        cursor->left = 0;
        return NULL;
    }
    const uint8_t *start = cursor->at;
    cursor->at += size;
    cursor->left -= size;
    return start;
}

static inline void cursor_read(struct cursor *cursor, void *target, size_t size)
{
    const uint8_t *start = cursor_take(cursor, size);
    if (start)
        memcpy(target, start, size);
    else
        memset(target, 0, size);
}

#define CURSOR_READER(name, type)                                                                            \
    static inline type name(struct cursor *cursor)                                                           \
    {                                                                                                        \
        type value;                                                                                          \
        cursor_read(cursor, &value, sizeof(value));                                                          \
        return value;                                                                                        \
    }

CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)

/* A string that ends with a zero inside the bounds, or "". */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t size = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const uint8_t *start = cursor_take(cursor, size + 1);
    return start ? (const char *)start : "";
}
