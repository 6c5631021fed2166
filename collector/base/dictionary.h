/* An intern table that grows, with a value of a fixed size for each key. Pointers to keys and values last
 * until the next addition. */
#pragma once

#include "collector/base/buffer.h"
#include "common/intern.h"

/* Zero-initialised but for value_size, it is empty. */
struct dictionary {
    size_t value_size;
    struct intern keys;
    struct arena arena;
    struct buffer values;
};

/* The key's number. A new key's value is zeroed; `added` may be NULL. */
uint32_t dictionary_add(struct dictionary *dictionary, const void *key, size_t size, bool *added);

/* For text, which is kept with its zero. */
uint32_t dictionary_add_text(struct dictionary *dictionary, const char *text);

/* As those two, but they give the key's value. */
void *dictionary_entry(struct dictionary *dictionary, const void *key, size_t size, bool *added);
void *dictionary_entry_text(struct dictionary *dictionary, const char *text);

/* The key's value, or NULL if the key is not there. */
void *dictionary_find(const struct dictionary *dictionary, const void *key, size_t size);

/* The entries' numbers, in the order of a function that is given pointers to two. The caller frees them. */
uint32_t *dictionary_sorted(const struct dictionary *dictionary,
                            int (*compare)(const void *, const void *, void *), void *context);

/* Leaves it empty, and ready for use. */
void dictionary_free(struct dictionary *dictionary);

static inline uint32_t dictionary_count(const struct dictionary *dictionary)
{
    return dictionary->keys.count;
}

static inline bool dictionary_has(const struct dictionary *dictionary, const void *key, size_t size)
{
    return dictionary->keys.count && intern_find(&dictionary->keys, key, size) != INTERN_FULL;
}

static inline const void *dictionary_key(const struct dictionary *dictionary, uint32_t number)
{
    return intern_key(&dictionary->keys, number);
}

static inline size_t dictionary_key_size(const struct dictionary *dictionary, uint32_t number)
{
    return intern_size(&dictionary->keys, number);
}

static inline void *dictionary_value(const struct dictionary *dictionary, uint32_t number)
{
    return dictionary->values.bytes + number * dictionary->value_size;
}

/* As dictionary_add, for an inner loop whose keys are all of one size, a multiple of 8. */
static inline uint32_t dictionary_add_fixed(struct dictionary *dictionary, const void *key, size_t size,
                                            bool *added)
{
    uint32_t number = dictionary->keys.count ? intern_find_fixed(&dictionary->keys, key, size) : INTERN_FULL;
    if (added)
        *added = false;
    return number == INTERN_FULL ? dictionary_add(dictionary, key, size, added) : number;
}

static inline size_t dictionary_bytes(const struct dictionary *dictionary)
{
    return dictionary->arena.size + dictionary->values.capacity;
}
