#include "collector/symbolise/symbol_cache.h"

#include "common/log.h"

#define KEPT_BYTES_MAX (48 * MIB)
#define TABLE_BYTES_MAX (512 * MIB)

struct loading {
    struct symbol_cache *cache;
    struct symbol_table *table;
    bool failed;
};

static bool load_chunk(void *context, const struct stored_batch *stored)
{
    struct loading *loading = context;
    struct unpacked batch;
    struct error error;
    int result = unpack(&loading->cache->unpacker, stored->bytes, stored->size, &batch, &error);
    if (result == 0)
        symbol_table_add(loading->table, batch.body->symbols);
    loading->failed = result < 0 || symbol_table_bytes(loading->table) > TABLE_BYTES_MAX;
    if (loading->failed)
        log_warning("a stored symbol table is left unused: %s",
                    result < 0 ? error.text : "it is larger than 512M");
    return !loading->failed;
}

struct symbol_table symbol_cache_get(struct symbol_cache *cache, struct store *store, WireBytes build_id)
{
    uint64_t key = build_id.len ? store_table_key(store, build_id) : 0;
    if (!key)
        return (struct symbol_table){0};
    bool added;
    cache->tables.value_size = sizeof(struct symbol_table);
    struct symbol_table *table = dictionary_entry(&cache->tables, &key, sizeof(key), &added);
    if (added) {
        struct loading loading = {cache, table, false};
        store_table_chunks(store, build_id, load_chunk, &loading);
        if (loading.failed)
            symbol_table_free(table);
        symbol_table_finish(table);
        cache->bytes += symbol_table_bytes(table);
    }
    return *table;
}

void symbol_cache_trim(struct symbol_cache *cache)
{
    if (cache->bytes > KEPT_BYTES_MAX)
        symbol_cache_free(cache);
}

void symbol_cache_free(struct symbol_cache *cache)
{
    for (uint32_t i = 0; i < dictionary_count(&cache->tables); i++)
        symbol_table_free(dictionary_value(&cache->tables, i));
    dictionary_free(&cache->tables);
    unpacker_free(&cache->unpacker);
    cache->bytes = 0;
}
