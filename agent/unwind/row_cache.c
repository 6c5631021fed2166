#include "agent/unwind/row_cache.h"

#include "agent/linux/files.h"
#include "common/hash.h"

enum {
    WAYS = 4,
    BLOCK_BITS = 9, /* a row is kept once for each block of code in which it is needed */
    /* Rows from instructions are short and many, and would crowd a block's set. They go by smaller cells. */
    CELL_BITS = 4,
    SHORT_ROW_BYTES = 128,
    /* A file's share of the agent's time, in the reader's units. A row takes about a hundred. */
    EFFORT_PER_WALK = 4000,
    EFFORT_SAVED_MAX = 1 << 20,
};

struct cached_file {
    struct lru_entry entry;
    int fd;
    bool brief;
    bool located;
    uint32_t failed_round;
    int64_t effort_left;
    uint64_t credited_walks;
    struct file_tables tables;
};

static const struct unwind_row no_file = {.kind = ROW_NO_FILE};
static const struct unwind_row too_costly = {.kind = ROW_TOO_COSTLY};

void row_cache_init(struct row_cache *cache, struct arena *arena, struct row_cache_capacity capacity,
                    struct modules *modules)
{
    *cache = (struct row_cache){.modules = modules, .set_count = capacity.rows / WAYS};
    if (!capacity.rows)
        return;
    arena_take(arena,
               -arena->used % (WAYS * sizeof(*cache->rows))); /* so that no set straddles a cache line */
    cache->rows = ARENA_ARRAY(arena, struct unwind_row, capacity.rows);
    cache->workspace = ARENA_ARRAY(arena, struct row_workspace, 1);
    lru_init(&cache->files, arena, capacity.files, sizeof(struct cached_file));
}

/* A damaged copy has the build id of the whole one, so the file counts too. */
static uint64_t key_of(const struct module *module)
{
    uint64_t id;
    memcpy(&id, module->code.id.bytes, sizeof(id));
    return hash_word(module->entry.key ^ id, module->key.inode ? (uint64_t)module->version.modified_ns : 0);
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

static struct cached_file *open_file(struct row_cache *cache, const struct module *module, uint64_t key)
{
    struct cached_file *file = lru_use(&cache->files, key);
    if (!file) {
        if (lru_full(&cache->files)) {
            file = lru_oldest(&cache->files);
            file_close(&file->fd);
            lru_remove(&cache->files, file);
        }
        file = lru_add(&cache->files, key);
        file->fd = -1;
        file->effort_left = EFFORT_SAVED_MAX;
        file->credited_walks = cache->walks;
    }
    if (file->fd < 0 && file->failed_round != cache->modules->round) {
        file->fd = modules_reopen(cache->modules, module, &file->brief);
        file->failed_round = file->fd < 0 ? cache->modules->round : 0;
        cache->brief_count += file->fd >= 0 && file->brief;
    }
    if (file->fd < 0)
        return NULL;
    struct table_reader *reader = &cache->workspace->reader;
    if (!file->located) {
        table_reader_start(reader, file->fd);
        file_tables_locate(&file->tables, reader);
        file->located = true;
    }
    table_reader_start(reader, file->fd);
    return file;
}

/* So that a file whose every row is hard to find, by chance or by design, costs only its own stacks. */
static bool may_spend(const struct row_cache *cache, struct cached_file *file)
{
    int64_t earned = (int64_t)(cache->walks - file->credited_walks) * EFFORT_PER_WALK;
    file->effort_left = LESSER(file->effort_left + earned, EFFORT_SAVED_MAX);
    file->credited_walks = cache->walks;
    return file->effort_left > 0;
}

const struct unwind_row *row_cache_find(struct row_cache *cache, const struct module *module, uint64_t offset,
                                        enum row_use use)
{
    if (!module->code.id.size || offset >= UINT32_MAX)
        return &no_file;
    uint64_t key = key_of(module);
    struct unwind_row *set = set_of(cache, key, offset >> BLOCK_BITS);
    const struct unwind_row *found = look_in(set, (uint32_t)key, (uint32_t)offset, use);
    if (found)
        return found;
    struct unwind_row *cell_set = set_of(cache, key, ~(offset >> CELL_BITS));
    if ((found = look_in(cell_set, (uint32_t)key, (uint32_t)offset, use)))
        return found;

    struct cached_file *file = open_file(cache, module, key);
    if (!file)
        return &no_file;
    if (!may_spend(cache, file))
        return &too_costly;
    cache->workspace->reader.effort = 0;
    struct unwind_row row = row_sources_find(&file->tables, cache->workspace, (uint32_t)offset, use);
    file->effort_left -= (int64_t)cache->workspace->reader.effort;
    row.file = (uint32_t)key;
    if (row.size == 1 || (row.basis != BASIS_TABLE && row.size < SHORT_ROW_BYTES))
        set = cell_set;
    for (size_t way = WAYS - 1; way; way--)
        set[way] = set[way - 1];
    *set = row;
    return set;
}

void row_cache_let_go(struct row_cache *cache, bool all)
{
    if (!all && !cache->brief_count)
        return;
    for (struct cached_file *file = lru_oldest(&cache->files); file; file = lru_newer(&cache->files, file))
        if (all || file->brief)
            file_close(&file->fd);
    cache->brief_count = 0;
}
