#include "collector/symbolise/symbol_cache.h"

#include <stdlib.h>

#include "collector/base/account.h"
#include "collector/base/box_text.h"
#include "collector/debuginfo/file_symbols.h"
#include "common/log.h"

#define KEPT_BYTES_MAX (48 * MIB)
#define LOADED_BYTES_MAX (256 * MIB)
/* A larger one would leave its query no room. */
#define TABLE_BYTES_MAX (256 * MIB)

struct cached_table {
    struct symbol_table table;
    bool is_loaded;
    bool has_made_way; /* in this query */
    struct shelved_table shelved;
    struct cached_table *newer; /* while it is loaded */
    struct cached_table *older;
};

struct loading {
    struct symbol_cache *cache;
    struct symbol_table *table;
    struct buffer packed;
    uint64_t code_offsets[ELF_SEGMENTS_MAX];
    bool failed;
};

static void add_chunk(struct loading *loading, const WireSymbolChunk *chunk)
{
    symbol_table_add(loading->table, chunk);
    buffer_append(&loading->packed, chunk->packed_symbols.data, chunk->packed_symbols.len);
    for (size_t i = 0; i < LESSER(chunk->n_packed_code_offsets, ELF_SEGMENTS_MAX); i++)
        loading->code_offsets[i] = chunk->packed_code_offsets[i];
}

static bool load_chunk(void *context, WireBytes stored)
{
    struct loading *loading = context;
    struct unpacked batch;
    struct error error;
    int result = unpack(&loading->cache->unpacker, stored.data, stored.len, &batch, &error);
    if (result == 0)
        add_chunk(loading, batch.body->symbols);
    loading->failed =
        result < 0 || symbol_table_bytes(loading->table) + loading->packed.size > TABLE_BYTES_MAX;
    if (loading->failed)
        log_warning("a stored symbol table is left unused: %s",
                    result < 0 ? error.text : "it is larger than 256M");
    return !loading->failed;
}

static void load_table(struct loading *loading, struct store *store, WireBytes build_id)
{
    store_table_chunks(store, build_id, load_chunk, loading);
    if (loading->failed)
        symbol_table_free(loading->table);
    else if (loading->packed.size &&
             !file_symbols_add_packed(loading->table, &loading->packed, loading->code_offsets))
        log_warning("build %s lacks some names: its .gnu_debugdata is damaged, or too large",
                    box_id_text(build_id).text);
    buffer_free(&loading->packed);
    buffer_shrink(&loading->table->names);
    symbol_table_finish(loading->table);
    buffer_shrink(&loading->table->symbols);
}

static void take_from_list(struct symbol_cache *cache, struct cached_table *cached)
{
    *(cached->newer ? &cached->newer->older : &cache->newest) = cached->older;
    *(cached->older ? &cached->older->newer : &cache->oldest) = cached->newer;
}

static void list_as_newest(struct symbol_cache *cache, struct cached_table *cached)
{
    cached->newer = NULL;
    cached->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = cached;
    cache->newest = cached;
}

struct cached_table *symbol_cache_find(struct symbol_cache *cache, struct store *store, WireBytes build_id)
{
    uint64_t key = build_id.len ? store_table_key(store, build_id) : 0;
    if (!key)
        return NULL;
    cache->tables.value_size = sizeof(struct cached_table *);
    struct cached_table **cached = dictionary_entry(&cache->tables, &key, sizeof(key), NULL);
    if (!*cached)
        *cached = must_allocate(1, sizeof(**cached));
    return *cached;
}

const char *symbol_cache_name(struct symbol_cache *cache, struct cached_table *cached, struct store *store,
                              WireBytes build_id, uint64_t offset)
{
    const char *name;
    if (table_shelf_find(&cache->shelf, &cached->shelved, offset, &name))
        return name;
    if (cached->is_loaded) {
        take_from_list(cache, cached);
    } else {
        load_table(&(struct loading){.cache = cache, .table = &cached->table}, store, build_id);
        cached->is_loaded = true;
        cache->table_bytes += symbol_table_bytes(&cached->table);
    }
    list_as_newest(cache, cached);
    while (cache->table_bytes > LOADED_BYTES_MAX && symbol_cache_reclaim(cache))
        continue;
    return symbol_table_find(&cached->table, offset).name;
}

static void unload_oldest(struct symbol_cache *cache)
{
    struct cached_table *oldest = cache->oldest;
    take_from_list(cache, oldest);
    cache->table_bytes -= symbol_table_bytes(&oldest->table);
    symbol_table_free(&oldest->table);
    oldest->is_loaded = false;
}

bool symbol_cache_reclaim(struct symbol_cache *cache)
{
    if (cache->oldest == cache->newest)
        return false;
    struct cached_table *oldest = cache->oldest;
    if (oldest->has_made_way)
        oldest->shelved = table_shelf_put(&cache->shelf, &oldest->table);
    oldest->has_made_way = true;
    unload_oldest(cache);
    return true;
}

void symbol_cache_begin_query(struct symbol_cache *cache)
{
    for (const struct cached_table *cached = cache->newest; cached; cached = cached->older) {
        account_adopt(cached->table.symbols.bytes);
        account_adopt(cached->table.names.bytes);
    }
}

void symbol_cache_end_query(struct symbol_cache *cache)
{
    while (cache->table_bytes > KEPT_BYTES_MAX)
        unload_oldest(cache);
    table_shelf_clear(&cache->shelf);
    for (uint32_t i = 0; i < dictionary_count(&cache->tables); i++) {
        struct cached_table *cached = *(struct cached_table **)dictionary_value(&cache->tables, i);
        cached->has_made_way = false;
        cached->shelved = (struct shelved_table){0};
    }
    for (const struct cached_table *cached = cache->newest; cached; cached = cached->older) {
        account_disown(cached->table.symbols.bytes);
        account_disown(cached->table.names.bytes);
    }
}

void symbol_cache_free(struct symbol_cache *cache)
{
    for (uint32_t i = 0; i < dictionary_count(&cache->tables); i++) {
        struct cached_table *cached = *(struct cached_table **)dictionary_value(&cache->tables, i);
        if (cached)
            symbol_table_free(&cached->table);
        free(cached);
    }
    dictionary_free(&cache->tables);
    table_shelf_clear(&cache->shelf);
    unpacker_free(&cache->unpacker);
    *cache = (struct symbol_cache){.library = cache->library};
}
