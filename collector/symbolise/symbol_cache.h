/* Symbol tables, loaded from the store when first needed and kept from one query to the next. They are keyed
 * by content, so a richer table that arrives later is used at once. When a query runs short of memory, those
 * that it used longest ago make way. One that has to a second time goes on the shelf, so none is loaded more
 * than twice. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/debuginfo/symbol_table.h"
#include "collector/decode/unpack.h"
#include "collector/store/store.h"
#include "collector/symbolise/table_shelf.h"

/* Zero-initialised, it is empty. */
struct symbol_cache {
    struct library *library; /* not its own; without one there are no debug files, and no demangling */
    struct dictionary tables;
    struct cached_table *newest; /* of those that are loaded, by their last use */
    struct cached_table *oldest;
    size_t table_bytes;
    struct table_shelf shelf;
    struct unpacker unpacker;
};

/* NULL if the store has no table. It loads nothing, and lasts until the cache is freed. */
struct cached_table *symbol_cache_find(struct symbol_cache *cache, struct store *store, WireBytes build_id);

/* NULL if no symbol covers the offset. It lasts until another is asked for. */
const char *symbol_cache_name(struct symbol_cache *cache, struct cached_table *cached, struct store *store,
                              WireBytes build_id, uint64_t offset);

/* Unloads one table, or returns false if only the last that was asked for is left. */
bool symbol_cache_reclaim(struct symbol_cache *cache);

/* The first charges the loaded tables to the thread's account. The second keeps the latest, as far as they
 * are small, and takes them out of it again. */
void symbol_cache_begin_query(struct symbol_cache *cache);
void symbol_cache_end_query(struct symbol_cache *cache);
void symbol_cache_free(struct symbol_cache *cache);
