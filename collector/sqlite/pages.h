/* The pages of a database's file, as "Database File Format" in SQLite's documentation lays them out.
 *
 * SQLite notices a page whose header is gone, but takes zeroed cells for rows of nulls, or does not find
 * them. Cells and free blocks fill a page from some point to its end, and none starts with zeros, so a zeroed
 * sector shows unless it lies within one long row. Those hold batches, which have checksums of their own. */
#pragma once

#include "common/base.h"

enum {
    DATABASE_PAGE_BYTES = 8192
};

/* The name of a VFS through which a page that is not sound reads as corrupt. */
const char *pages_checking_vfs(void);

struct tree_page {
    bool is_leaf;
    bool has_rowids; /* else it is of an index, or of a table WITHOUT ROWID */
    size_t cell_count;
    uint32_t last_child;
    const uint8_t *bytes;
    const uint8_t *pointers;
};

/* Returns false unless it is a sound page of a b-tree. The first is number 1. */
bool tree_page_read(struct tree_page *page, const uint8_t *bytes, uint32_t number);

/* Where a cell starts within its page. */
size_t tree_page_cell_at(const struct tree_page *page, size_t cell);

/* The page that tells the parent of this one. Such a page gives its own number. */
uint32_t pages_map_of(uint32_t number);

static inline uint32_t page_u32(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}
