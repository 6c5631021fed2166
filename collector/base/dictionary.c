#include "collector/base/dictionary.h"

#include <stdlib.h>
#include <string.h>

#include "collector/base/account.h"

static void grow(struct dictionary *dictionary, size_t key_size)
{
    const struct intern *old = &dictionary->keys;
    uint32_t capacity = GREATER(old->capacity, GREATER(2 * old->count, 64));
    size_t bytes = GREATER(old->bytes_capacity, 2 * (old->bytes_used + key_size) + KIB);
    struct intern keys;
    struct arena arena = {0};
    intern_init(&keys, &arena, capacity, bytes);
    arena = (struct arena){.block = must_allocate(arena.used, 1), .size = arena.used};
    intern_init(&keys, &arena, capacity, bytes);
    for (uint32_t i = 0; i < old->count; i++)
        intern_add(&keys, intern_key(old, i), intern_size(old, i));
    free(dictionary->arena.block);
    dictionary->keys = keys;
    dictionary->arena = arena;
}

uint32_t dictionary_add(struct dictionary *dictionary, const void *key, size_t size, bool *added)
{
    account_step();
    /* First, so that no key lacks its value if the account stops the work. */
    buffer_reserve(&dictionary->values, dictionary->value_size);
    uint32_t count = dictionary->keys.count;
    uint32_t number = count ? intern_add(&dictionary->keys, key, size) : INTERN_FULL;
    if (number == INTERN_FULL) {
        grow(dictionary, size);
        number = intern_add(&dictionary->keys, key, size);
    }
    if (number == count)
        buffer_extend(&dictionary->values, dictionary->value_size);
    if (added)
        *added = number == count;
    return number;
}

uint32_t dictionary_add_text(struct dictionary *dictionary, const char *text)
{
    return dictionary_add(dictionary, text, strlen(text) + 1, NULL);
}

void *dictionary_entry(struct dictionary *dictionary, const void *key, size_t size, bool *added)
{
    return dictionary_value(dictionary, dictionary_add(dictionary, key, size, added));
}

void *dictionary_entry_text(struct dictionary *dictionary, const char *text)
{
    return dictionary_value(dictionary, dictionary_add_text(dictionary, text));
}

void *dictionary_find(const struct dictionary *dictionary, const void *key, size_t size)
{
    uint32_t number = dictionary->keys.count ? intern_find(&dictionary->keys, key, size) : INTERN_FULL;
    return number == INTERN_FULL ? NULL : dictionary_value(dictionary, number);
}

uint32_t *dictionary_sorted(const struct dictionary *dictionary,
                            int (*compare)(const void *, const void *, void *), void *context)
{
    uint32_t *numbers = must_allocate(dictionary_count(dictionary), sizeof(*numbers));
    for (uint32_t i = 0; i < dictionary_count(dictionary); i++)
        numbers[i] = i;
    qsort_r(numbers, dictionary_count(dictionary), sizeof(*numbers), compare, context);
    return numbers;
}

void dictionary_free(struct dictionary *dictionary)
{
    free(dictionary->arena.block);
    buffer_free(&dictionary->values);
    *dictionary = (struct dictionary){.value_size = dictionary->value_size};
}
