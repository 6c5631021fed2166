/* Symbol tables, loaded from the store when first needed and kept from one query to the next. They are keyed
 * by content, so a richer table that arrives later is used at once. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/debuginfo/symbol_table.h"
#include "collector/decode/unpack.h"
#include "collector/store/store.h"

/* Zero-initialised, it is empty. */
struct symbol_cache {
    struct library *library; /* not its own; without one there are no debug files, and no demangling */
    struct dictionary tables;
    struct unpacker unpacker;
    size_t bytes;
};

/* The copy is empty if the store has no table. It is valid until the cache is trimmed or freed. */
struct symbol_table symbol_cache_get(struct symbol_cache *cache, struct store *store, WireBytes build_id);

/* Empties the cache if it has grown large. Call it between queries. */
void symbol_cache_trim(struct symbol_cache *cache);
void symbol_cache_free(struct symbol_cache *cache);
