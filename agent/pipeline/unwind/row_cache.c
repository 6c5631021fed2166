#include "agent/pipeline/unwind/row_cache.h"

#include "common/hash.h"

enum {
    WAYS = 4,
    BLOCK_BITS = 9, /* a row is kept once for each block of code in which it is needed */
    /* Rows from instructions are short and many, and would crowd a block's set. They go by smaller cells. */
    CELL_BITS = 4,
    SHORT_ROW_BYTES = 128,
};

void row_cache_init(struct row_cache *cache, struct arena *arena, uint32_t rows, struct files *files)
{
    *cache = (struct row_cache){.files = files, .set_count = rows / WAYS};
    arena_take(arena,
               -arena->used % (WAYS * sizeof(*cache->rows))); /* so that no set straddles a cache line */
    cache->rows = ARENA_ARRAY(arena, struct unwind_row, rows);
}

static struct unwind_row *set_of(const struct row_cache *cache, uint64_t key, uint64_t place)
{
    return &cache->rows[((uint32_t)hash_word(key, place) * (uint64_t)cache->set_count >> 32) * WAYS];
}

/* A row that is used moves up, and so outlasts those that were needed once. */
static const struct unwind_row *look_in(struct unwind_row *set, uint32_t file, uint32_t offset, uint8_t use)
{
    for (struct unwind_row *row = set; row < set + WAYS; row++) {
        if (row->file != file || offset - row->start >= row->size || !(row->flags & use))
            continue;
        if (row == set)
            return row;
        struct unwind_row used = *row;
        *row = row[-1];
        row[-1] = used;
        return row - 1;
    }
    return NULL;
}

const struct unwind_row *row_cache_find(struct row_cache *cache, const struct machine *machine,
                                        const struct module *module, uint64_t offset, enum row_use use)
{
    if (!module->code.id.size || offset >= UINT32_MAX) {
        cache->absent.kind = module->state == MODULE_PENDING ? ROW_PENDING : ROW_NO_FILE;
        return &cache->absent;
    }
    uint64_t key = module_content_key(module) + machine->word_bytes + (machine == machine->thumb);
    struct unwind_row *set = set_of(cache, key, offset >> BLOCK_BITS);
    const struct unwind_row *found = look_in(set, (uint32_t)key, (uint32_t)offset, use);
    if (found)
        return found;
    struct unwind_row *cell_set = set_of(cache, key, ~(offset >> CELL_BITS));
    if ((found = look_in(cell_set, (uint32_t)key, (uint32_t)offset, use)))
        return found;

    struct unwind_row row = files_find_row(
        cache->files, module, (struct row_question){machine, (uint32_t)offset, use, cache->walks});
    if (!row.size) {
        cache->absent.kind = row.kind;
        return &cache->absent;
    }
    row.file = (uint32_t)key;
    if (row.size == 1 || (row.basis != BASIS_TABLE && row.size < SHORT_ROW_BYTES))
        set = cell_set;
    for (size_t way = WAYS - 1; way; way--)
        set[way] = set[way - 1];
    *set = row;
    return set;
}
