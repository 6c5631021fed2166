/* The rows that samples have needed lately, and the files that they came from. Both have a fixed number. A
 * file is opened only for a row that is not here. */
#pragma once

#include "agent/attribute/modules.h"
#include "agent/unwind/row_sources.h"

struct row_cache_capacity {
    uint32_t rows;
    uint32_t files;
};

struct row_cache {
    struct modules *modules;
    struct unwind_row *rows;
    uint32_t set_count;
    struct lru files;
    struct row_workspace *workspace;
    uint64_t walks;       /* each earns every file some effort */
    uint32_t brief_count; /* descriptors that the round's end closes */
};

void row_cache_init(struct row_cache *cache, struct arena *arena, struct row_cache_capacity capacity,
                    struct modules *modules);

/* As row_sources_find. The row is valid until the next call. */
const struct unwind_row *row_cache_find(struct row_cache *cache, const struct module *module, uint64_t offset,
                                        enum row_use use);

/* Closes the descriptors that could block an unmount, or all, since a deleted file's keeps its disk space. */
void row_cache_let_go(struct row_cache *cache, bool all);
