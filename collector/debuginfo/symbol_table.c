#include "collector/debuginfo/symbol_table.h"

#include <stdlib.h>

enum {
    LAST_SYMBOL_BYTES = 4096 /* how far the last symbol is taken to reach, where the source has no sizes */
};

struct symbol {
    uint64_t offset;
    uint32_t size;
    uint32_t name : 31; /* where it starts in the table's names */
    uint32_t size_is_inferred : 1;
};

void symbol_table_add(struct symbol_table *table, const WireSymbolChunk *chunk)
{
    uint64_t offset = 0;
    size_t name = table->names.size;
    buffer_append(&table->names, chunk->names.data, chunk->names.len);
    for (size_t i = 0; i < chunk->n_size; i++) {
        offset += (uint64_t)chunk->offset_delta[i];
        bool is_inferred =
            i / 8 < chunk->size_is_inferred.len && chunk->size_is_inferred.data[i / 8] & 1 << i % 8;
        *BUFFER_PUSH(&table->symbols, struct symbol) =
            (struct symbol){offset, chunk->size[i], (uint32_t)name, is_inferred};
        name += strlen((const char *)table->names.bytes + name) + 1;
    }
}

void symbol_table_put(struct symbol_table *table, uint64_t offset, uint32_t size, bool size_is_inferred,
                      const char *name)
{
    *BUFFER_PUSH(&table->symbols, struct symbol) =
        (struct symbol){offset, size, (uint32_t)table->names.size, size_is_inferred};
    buffer_append(&table->names, name, strlen(name) + 1);
}

/* Of several names for one place, the one that a programmer would know sorts first: malloc, not
 * __libc_malloc. */
static int compare_symbols(const void *left, const void *right, void *names)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    if (a->offset != b->offset)
        return ORDER(a->offset, b->offset);
    if (a->size_is_inferred != b->size_is_inferred)
        return a->size_is_inferred ? 1 : -1;
    const char *a_name = (const char *)names + a->name;
    const char *b_name = (const char *)names + b->name;
    int order = ORDER(strspn(a_name, "_"), strspn(b_name, "_"));
    order = order ? order : ORDER(strlen(a_name), strlen(b_name));
    return order ? order : strcmp(a_name, b_name);
}

/* Makes one of two symbols where the later says nothing new, and returns whether it has. */
static bool absorb(struct symbol *earlier, struct symbol *later)
{
    uint64_t distance = later->offset - earlier->offset;
    if (later->size_is_inferred && !earlier->size_is_inferred)
        return !distance || distance < earlier->size;
    if (!distance) {
        earlier->size = GREATER(earlier->size, later->size);
        return true;
    }
    if (earlier->size_is_inferred && distance < earlier->size) {
        if (later->size_is_inferred) /* a label within the earlier one's code */
            later->size = GREATER(later->size, earlier->size - (uint32_t)distance);
        earlier->size = (uint32_t)distance;
    }
    return false;
}

void symbol_table_finish(struct symbol_table *table)
{
    struct symbol *symbols = BUFFER_ITEMS(&table->symbols, struct symbol);
    size_t count = BUFFER_COUNT(&table->symbols, struct symbol);
    if (!count)
        return;
    qsort_r(symbols, count, sizeof(*symbols), compare_symbols, table->names.bytes);
    size_t last = 0;
    for (size_t i = 1; i < count; i++)
        if (!absorb(&symbols[last], &symbols[i]))
            symbols[++last] = symbols[i];
    if (!symbols[last].size)
        symbols[last].size = LAST_SYMBOL_BYTES;
    table->symbols.size = (last + 1) * sizeof(*symbols);
}

void symbol_table_free(struct symbol_table *table)
{
    buffer_free(&table->symbols);
    buffer_free(&table->names);
}

struct symbol_span symbol_table_find(const struct symbol_table *table, uint64_t offset)
{
    const struct symbol *symbols = BUFFER_ITEMS(&table->symbols, struct symbol);
    size_t after = 0;
    for (size_t count = BUFFER_COUNT(&table->symbols, struct symbol); count;) {
        size_t half = count / 2;
        bool beyond = symbols[after + half].offset <= offset;
        after += beyond ? half + 1 : 0;
        count = beyond ? count - half - 1 : half;
    }
    if (!after)
        return (struct symbol_span){0};
    const struct symbol *symbol = &symbols[after - 1];
    bool covers = !symbol->size || offset - symbol->offset < symbol->size;
    return (struct symbol_span){covers ? (const char *)table->names.bytes + symbol->name : NULL,
                                symbol->offset, symbol->size, symbol->size_is_inferred};
}
