#include "collector/sqlite/pages.h"

#include <pthread.h>
#include <sqlite3.h>

#define VFS_NAME "perfmote"

enum {
    FILE_HEADER_BYTES = 100,
    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
    CELL_MIN_BYTES = 4, /* and of a free block */
    PAGES_PER_MAP = DATABASE_PAGE_BYTES / 5 + 1,
    LOCK_PAGE = (1 << 30) / DATABASE_PAGE_BYTES + 1, /* which holds nothing */
};

static size_t u16_at(const uint8_t *bytes)
{
    return (size_t)bytes[0] << 8 | bytes[1];
}

static size_t header_at(uint32_t number)
{
    return number == 1 ? FILE_HEADER_BYTES : 0;
}

static bool is_tree_kind(uint8_t kind)
{
    return kind == INDEX_INTERIOR || kind == TABLE_INTERIOR || kind == INDEX_LEAF || kind == TABLE_LEAF;
}

size_t tree_page_cell_at(const struct tree_page *page, size_t cell)
{
    return u16_at(page->pointers + 2 * cell);
}

/* A leaf's cell starts with the size of its row, and any other with a child's number. */
static bool cells_are_sound(const struct tree_page *page, size_t content_at)
{
    for (size_t i = 0; i < page->cell_count; i++) {
        size_t at = tree_page_cell_at(page, i);
        if (at < content_at || at > DATABASE_PAGE_BYTES - CELL_MIN_BYTES)
            return false;
        if (page->is_leaf ? !page->bytes[at] : !page_u32(page->bytes + at))
            return false;
    }
    return true;
}

/* Each gives where the next is, which is later, and its own size. */
static bool free_blocks_are_sound(const uint8_t *bytes, size_t at)
{
    for (size_t previous = 0; at; previous = at, at = u16_at(bytes + at))
        if (at <= previous || at > DATABASE_PAGE_BYTES - CELL_MIN_BYTES ||
            u16_at(bytes + at + 2) < CELL_MIN_BYTES)
            return false;
    return true;
}

bool tree_page_read(struct tree_page *page, const uint8_t *bytes, uint32_t number)
{
    const uint8_t *header = bytes + header_at(number);
    bool is_leaf = header[0] == INDEX_LEAF || header[0] == TABLE_LEAF;
    *page = (struct tree_page){.is_leaf = is_leaf,
                               .has_rowids = header[0] == TABLE_INTERIOR || header[0] == TABLE_LEAF,
                               .cell_count = u16_at(header + 3),
                               .last_child = is_leaf ? 0 : page_u32(header + 8),
                               .bytes = bytes,
                               .pointers = header + (is_leaf ? 8 : 12)};
    size_t pointers_end = (size_t)(page->pointers - bytes) + 2 * page->cell_count;
    size_t content_at = u16_at(header + 5);
    return is_tree_kind(header[0]) && pointers_end <= content_at && content_at <= DATABASE_PAGE_BYTES &&
           cells_are_sound(page, content_at) && free_blocks_are_sound(bytes, u16_at(header + 1));
}

uint32_t pages_map_of(uint32_t number)
{
    uint32_t map = number < 2 ? 0 : (number - 2) / PAGES_PER_MAP * PAGES_PER_MAP + 2;
    return map == LOCK_PAGE ? map + 1 : map;
}

/* The VFS is the system's, but that a database's file has another xRead. */

static sqlite3_vfs *system_vfs;
static sqlite3_vfs checking_vfs;

/* It follows the system's part of an open file. */
struct checked_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *system;
};

static struct checked_file *checked_of(sqlite3_file *file)
{
    return (struct checked_file *)((char *)file + round_up((size_t)system_vfs->szOsFile, sizeof(void *)));
}

/* The rest of a long row starts with the number of its next page, and past 256G that can look like a kind.
 * The log may have pages past the file's end. */
static bool may_be_overflow(sqlite3_file *file, const uint8_t *bytes)
{
    sqlite3_int64 size = 0;
    file->pMethods->xFileSize(file, &size);
    return page_u32(bytes) <= 2 * (size / DATABASE_PAGE_BYTES);
}

/* Without its kind, a page is refused if it is taken for part of a tree, and does no harm if it is free. */
static int read_checked(sqlite3_file *file, void *buffer, int size, sqlite3_int64 offset)
{
    int result = checked_of(file)->system->xRead(file, buffer, size, offset);
    if (size != DATABASE_PAGE_BYTES || offset % size ||
        (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ))
        return result;
    uint32_t number = (uint32_t)(offset / size) + 1;
    uint8_t *kind = (uint8_t *)buffer + header_at(number);
    struct tree_page page;
    if (is_tree_kind(*kind) && pages_map_of(number) != number && !tree_page_read(&page, buffer, number) &&
        !may_be_overflow(file, buffer))
        *kind = 0;
    return result;
}

static int open_checked(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *granted)
{
    (void)vfs;
    int result = system_vfs->xOpen(system_vfs, path, file, flags, granted);
    if (result == SQLITE_OK && flags & SQLITE_OPEN_MAIN_DB) {
        struct checked_file *checked = checked_of(file);
        *checked = (struct checked_file){*file->pMethods, file->pMethods};
        checked->methods.xRead = read_checked;
        file->pMethods = &checked->methods;
    }
    return result;
}

static void register_vfs(void)
{
    system_vfs = sqlite3_vfs_find(NULL);
    checking_vfs = *system_vfs;
    checking_vfs.zName = VFS_NAME;
    checking_vfs.szOsFile =
        (int)(round_up((size_t)system_vfs->szOsFile, sizeof(void *)) + sizeof(struct checked_file));
    checking_vfs.xOpen = open_checked;
    sqlite3_vfs_register(&checking_vfs, false);
}

const char *pages_checking_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    return VFS_NAME;
}
