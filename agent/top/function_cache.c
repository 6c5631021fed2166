#include "agent/top/function_cache.h"

#include "agent/files/symbol_job.h"
#include "common/hash.h"
#include "common/text.h"

#define TO_THE_NEXT UINT64_MAX

void function_cache_init(struct function_cache *cache, struct arena *arena, uint32_t capacity)
{
    *cache = (struct function_cache){.at = ARENA_ARRAY(arena, struct cached_function, capacity),
                                     .capacity = capacity};
    cache->asked = ARENA_ARRAY(arena, struct cached_function, capacity / 2);
}

uint64_t function_cache_key(const struct build_id *id)
{
    return hash_bytes(0, id->bytes, id->size) | 1;
}

const char *function_cache_name(const struct function_cache *cache, uint64_t module, uint64_t offset)
{
    for (const struct cached_function *function = cache->at; function < cache->at + cache->capacity;
         function++)
        if (function->module == module && offset >= function->start && offset < function->end)
            return function->name;
    return NULL;
}

/* The position of the first that was asked for at or past the offset. */
static uint32_t first_from(const struct function_cache *cache, uint64_t offset)
{
    uint32_t low = 0;
    for (uint32_t high = cache->asked_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (cache->asked[middle].wanted < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void function_cache_ask(struct function_cache *cache, uint64_t offset)
{
    struct cached_function *place = &cache->asked[first_from(cache, offset)];
    struct cached_function *end = &cache->asked[cache->asked_count];
    if (cache->asked_count == cache->capacity / 2 || (place < end && place->wanted == offset))
        return;
    memmove(place + 1, place, (size_t)(end - place) * sizeof(*place));
    *place = (struct cached_function){.module = TO_THE_NEXT, .wanted = offset};
    cache->asked_count++;
}

/* Each offset keeps the last symbol between the offset before it and itself, and in `module` the start of the
 * first between itself and the next. Of two names for one place, malloc is better known
 * than __libc_malloc. */
static void offer(void *context, const struct symbol *symbol)
{
    struct function_cache *cache = context;
    uint32_t position = first_from(cache, symbol->offset);
    struct cached_function *asked = &cache->asked[position];
    if (position)
        asked[-1].module = LESSER(asked[-1].module, symbol->offset);
    if (position == cache->asked_count || symbol->offset < asked->start ||
        (symbol->offset == asked->start && *asked->name &&
         strspn(symbol->name, "_") >= strspn(asked->name, "_")))
        return;
    asked->start = symbol->offset;
    asked->end = symbol->size ? symbol->offset + symbol->size : TO_THE_NEXT;
    text_copy(asked->name, sizeof(asked->name), symbol->name);
}

static void keep(struct function_cache *cache, struct cached_function function, uint64_t module)
{
    if (function_cache_name(cache, module, function.wanted))
        return;
    function.module = module;
    cache->at[cache->next] = function;
    cache->next = (cache->next + 1) % cache->capacity;
}

static void keep_found(struct function_cache *cache, uint64_t module)
{
    for (uint32_t i = cache->asked_count; i-- > 1;) /* with no symbol in between, two share the next one */
        cache->asked[i - 1].module = LESSER(cache->asked[i - 1].module, cache->asked[i].module);
    struct cached_function before = {0};
    for (const struct cached_function *asked = cache->asked; asked < cache->asked + cache->asked_count;
         asked++) {
        before = *asked->name ? *asked : before;
        struct cached_function found = before;
        found.wanted = asked->wanted;
        found.end = LESSER(found.end, asked->module);
        if (asked->wanted >= found.end)
            found =
                (struct cached_function){.start = found.end, .end = asked->module, .wanted = asked->wanted};
        keep(cache, found, module);
    }
}

void function_cache_pass(struct function_cache *cache, struct live_box *box, const struct build_id *id)
{
    enum symbol_result result = live_box_open_symbols(box, id) ? SYMBOL_SKIPPED : SYMBOLS_ENDED;
    while (result < SYMBOLS_ENDED)
        result = files_read_symbols(box->files, (struct symbol_step){SIZE_MAX, SIZE_MAX, offer, cache});
    files_close_symbols(box->files);
    if (result == SYMBOLS_ENDED) /* part of a table would give wrong names */
        keep_found(cache, function_cache_key(id));
    cache->asked_count = 0;
}
