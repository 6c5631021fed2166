/* One module's names, by offset. */
#pragma once

#include "collector/base/buffer.h"
#include "common/wire.h"

/* Zero-initialised, it is empty. */
struct symbol_table {
    struct buffer symbols;
    struct buffer names;
};

/* Add every chunk, which must have been validated, and then finish. */
void symbol_table_add(struct symbol_table *table, const WireSymbolChunk *chunk);
void symbol_table_finish(struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

/* NULL for an offset that no symbol covers. */
const char *symbol_table_name(const struct symbol_table *table, uint64_t offset);

static inline size_t symbol_table_bytes(const struct symbol_table *table)
{
    return table->symbols.capacity + table->names.capacity;
}
