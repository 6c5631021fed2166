/* One module's names, by offset. */
#pragma once

#include "collector/base/buffer.h"
#include "common/wire.h"

/* Zero-initialised, it is empty. */
struct symbol_table {
    struct buffer symbols;
    struct buffer names;
};

/* Add every chunk, which must have been validated, or every symbol, and then finish. A symbol whose size
 * is inferred ends where the next begins, and is dropped if one with a stated size covers its start. */
void symbol_table_add(struct symbol_table *table, const WireSymbolChunk *chunk);
void symbol_table_put(struct symbol_table *table, uint64_t offset, uint32_t size, bool size_is_inferred,
                      const char *name);
void symbol_table_finish(struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

struct symbol_span {
    const char *name; /* NULL for an offset that no symbol covers */
    uint64_t offset;
    uint32_t size;
    bool size_is_inferred;
};

struct symbol_span symbol_table_find(const struct symbol_table *table, uint64_t offset);

/* Whether it starts as the symbols of C++ and Rust do. */
static inline bool name_is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

static inline size_t symbol_table_bytes(const struct symbol_table *table)
{
    return table->symbols.capacity + table->names.capacity;
}
