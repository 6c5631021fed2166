#include "collector/salvage/raw_rows.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/sqlite/pages.h"
#include "common/cursor.h"

enum {
    LINK_BYTES = 4, /* the number of a child, or of a row's next page */
    LINKED_BYTES = DATABASE_PAGE_BYTES - LINK_BYTES,
    /* How much of a row its cell holds. */
    LOCAL_MIN_BYTES = (DATABASE_PAGE_BYTES - 12) * 32 / 255 - 23,
    INDEX_LOCAL_MAX_BYTES = (DATABASE_PAGE_BYTES - 12) * 64 / 255 - 23,
    TABLE_LOCAL_MAX_BYTES = DATABASE_PAGE_BYTES - 35,
    MAP_ENTRY_BYTES = 5,
    MAP_CHILD = 5, /* the kind of entry for a page of a tree, other than its root */
    /* The serial types of a record's columns. */
    SERIAL_FLOAT = 7,
    SERIAL_ZERO = 8,
    SERIAL_ONE = 9,
    SERIAL_BYTES = 12,
};

struct walk {
    struct raw_file *file;
    raw_row_visitor *visit;
    void *context;
    struct buffer pages; /* their numbers, in the order in which they are read */
    uint8_t *seen;       /* a bit for each page, since damage can make a loop */
    struct buffer record;
};

static bool read_page(const struct raw_file *file, uint32_t number, uint8_t *bytes)
{
    off_t offset = (off_t)(number - 1) * DATABASE_PAGE_BYTES;
    return number && pread(file->fd, bytes, DATABASE_PAGE_BYTES, offset) == DATABASE_PAGE_BYTES;
}

static uint64_t take_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) {
        uint8_t byte = cursor_u8(cursor);
        value = value << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return value;
    }
    return value << 8 | cursor_u8(cursor);
}

static uint32_t take_link(struct cursor *cursor)
{
    const uint8_t *bytes = cursor_take(cursor, LINK_BYTES);
    return bytes ? page_u32(bytes) : 0;
}

static int64_t take_integer(struct cursor *cursor, size_t size)
{
    uint64_t value = (uint64_t)(int8_t)cursor_u8(cursor);
    while (--size)
        value = value << 8 | cursor_u8(cursor);
    return (int64_t)value;
}

/* A store holds no floats, and no text with a zero in it. */
static struct raw_value take_value(struct cursor *cursor, uint64_t serial)
{
    static const uint8_t integer_bytes[] = {0, 1, 2, 3, 4, 6, 8};
    if (!serial)
        return (struct raw_value){.type = SQLITE_NULL};
    if (serial < SERIAL_FLOAT)
        return (struct raw_value){SQLITE_INTEGER, .number = take_integer(cursor, integer_bytes[serial])};
    if (serial == SERIAL_ZERO || serial == SERIAL_ONE)
        return (struct raw_value){SQLITE_INTEGER, .number = serial == SERIAL_ONE};
    size_t size = (serial - SERIAL_BYTES) / 2;
    bool is_text = serial % 2;
    const uint8_t *bytes = serial < SERIAL_BYTES ? NULL : cursor_take(cursor, size);
    cursor->failed |= !bytes || (is_text && memchr(bytes, 0, size));
    return (struct raw_value){is_text ? SQLITE_TEXT : SQLITE_BLOB, .bytes = wire_bytes(bytes, size)};
}

static bool read_record(const struct buffer *record, struct raw_row *row)
{
    struct cursor serials = cursor_over(record->bytes, record->size);
    struct cursor values = serials;
    cursor_take(&values, take_varint(&serials));
    size_t values_size = values.left;
    while (serials.left > values_size && !serials.failed && !values.failed && row->count < RAW_COLUMNS_MAX)
        row->values[row->count++] = take_value(&values, take_varint(&serials));
    return !serials.failed && !values.failed && serials.left == values_size && !values.left;
}

static size_t local_bytes(const struct tree_page *page, uint64_t size)
{
    size_t most = page->has_rowids ? TABLE_LOCAL_MAX_BYTES : INDEX_LOCAL_MAX_BYTES;
    if (size <= most)
        return size;
    size_t remainder = LOCAL_MIN_BYTES + (size - LOCAL_MIN_BYTES) % LINKED_BYTES;
    return remainder <= most ? remainder : LOCAL_MIN_BYTES;
}

static bool gather_record(struct walk *walk, const struct tree_page *page, struct cursor *cell, uint64_t size)
{
    uint8_t bytes[DATABASE_PAGE_BYTES];
    size_t local = local_bytes(page, size);
    const uint8_t *start = cursor_take(cell, local);
    if (!start || size / LINKED_BYTES > walk->file->page_count)
        return false;
    walk->record.size = 0;
    buffer_append(&walk->record, start, local);
    for (uint32_t next = local < size ? take_link(cell) : 0; walk->record.size < size;
         next = page_u32(bytes)) {
        if (!read_page(walk->file, next, bytes))
            return false;
        buffer_append(&walk->record, bytes + LINK_BYTES, LESSER(size - walk->record.size, LINKED_BYTES));
    }
    return true;
}

static void queue_page(struct walk *walk, uint32_t number)
{
    if (number > walk->file->page_count) {
        walk->file->damaged_pages++;
        return;
    }
    uint8_t bit = (uint8_t)(1 << number % 8);
    if (!(walk->seen[number / 8] & bit))
        *BUFFER_PUSH(&walk->pages, uint32_t) = number;
    walk->seen[number / 8] |= bit;
}

/* The inner cells of a table with rowids hold only keys. */
static void read_cell(struct walk *walk, const struct tree_page *page, size_t at)
{
    struct cursor cell = cursor_over(page->bytes + at, DATABASE_PAGE_BYTES - at);
    if (!page->is_leaf)
        queue_page(walk, take_link(&cell));
    if (!page->is_leaf && page->has_rowids)
        return;
    uint64_t size = take_varint(&cell);
    struct raw_row row = {.has_rowid = page->has_rowids};
    if (page->has_rowids)
        row.rowid = (int64_t)take_varint(&cell);
    if (gather_record(walk, page, &cell, size) && read_record(&walk->record, &row))
        walk->visit(walk->context, &row);
    else
        walk->file->damaged_pages++;
}

/* The file's maps tell each page's parent, so what was below a damaged page is still found. */
static void queue_orphans(struct walk *walk, uint32_t parent)
{
    uint8_t map[DATABASE_PAGE_BYTES];
    bool has_map = false;
    for (uint32_t number = 2; number <= walk->file->page_count; number++) {
        uint32_t map_number = pages_map_of(number);
        if (number == map_number)
            has_map = read_page(walk->file, number, map);
        if (number <= map_number || !has_map)
            continue;
        const uint8_t *entry = map + (size_t)MAP_ENTRY_BYTES * (number - map_number - 1);
        if (entry[0] == MAP_CHILD && page_u32(entry + 1) == parent)
            queue_page(walk, number);
    }
}

static void read_tree_page(struct walk *walk, uint32_t number)
{
    uint8_t bytes[DATABASE_PAGE_BYTES];
    struct tree_page page;
    if (!read_page(walk->file, number, bytes) || !tree_page_read(&page, bytes, number)) {
        walk->file->damaged_pages++;
        queue_orphans(walk, number);
        return;
    }
    for (size_t i = 0; i < page.cell_count; i++)
        read_cell(walk, &page, tree_page_cell_at(&page, i));
    if (!page.is_leaf)
        queue_page(walk, page.last_child);
}

void raw_rows(struct raw_file *file, uint32_t root, raw_row_visitor *visit, void *context)
{
    struct walk walk = {file, visit, context, .seen = must_allocate(file->page_count / 8 + 1, 1)};
    queue_page(&walk, root);
    for (size_t i = 0; i < BUFFER_COUNT(&walk.pages, uint32_t); i++)
        read_tree_page(&walk, BUFFER_ITEMS(&walk.pages, uint32_t)[i]);
    free(walk.seen);
    buffer_free(&walk.pages);
    buffer_free(&walk.record);
}
