#include "collector/symbolise/symbol_cache.h"

#include "collector/base/box_text.h"
#include "collector/debuginfo/file_symbols.h"
#include "common/log.h"

#define KEPT_BYTES_MAX (48 * MIB)
#define TABLE_BYTES_MAX (512 * MIB)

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

static bool load_chunk(void *context, const struct stored_batch *stored)
{
    struct loading *loading = context;
    struct unpacked batch;
    struct error error;
    int result = unpack(&loading->cache->unpacker, stored->bytes, stored->size, &batch, &error);
    if (result == 0)
        add_chunk(loading, batch.body->symbols);
    loading->failed =
        result < 0 || symbol_table_bytes(loading->table) + loading->packed.size > TABLE_BYTES_MAX;
    if (loading->failed)
        log_warning("a stored symbol table is left unused: %s",
                    result < 0 ? error.text : "it is larger than 512M");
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
    symbol_table_finish(loading->table);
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
        load_table(&(struct loading){.cache = cache, .table = table}, store, build_id);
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
