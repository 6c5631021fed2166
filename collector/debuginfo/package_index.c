#include "collector/debuginfo/package_index.h"

enum {
    COLUMNS_MAX = 16
};

/* A hash table of ids, each with a row's number from 1; then what the columns are; then the rows of offsets,
 * and those of sizes. */
struct layout {
    uint32_t version;
    size_t column_count;
    size_t row_count;
    struct cursor ids;
    struct cursor row_numbers;
    struct cursor tables;
};

static struct layout read_layout(struct cursor index)
{
    struct layout layout = {.version = cursor_u32(&index)};
    layout.column_count = cursor_u32(&index);
    layout.row_count = cursor_u32(&index);
    size_t slot_count = cursor_u32(&index);
    layout.ids =
        cursor_over(cursor_take(&index, slot_count * sizeof(uint64_t)), slot_count * sizeof(uint64_t));
    layout.row_numbers =
        cursor_over(cursor_take(&index, slot_count * sizeof(uint32_t)), slot_count * sizeof(uint32_t));
    layout.tables = index;
    if (index.failed || (layout.version != 2 && layout.version != 5) || layout.column_count > COLUMNS_MAX)
        return (struct layout){0};
    return layout;
}

size_t package_index_list(struct cursor index, struct buffer *ids)
{
    size_t count = 0;
    for (struct layout layout = read_layout(index); layout.ids.left && count < PACKAGE_UNITS_MAX;) {
        uint64_t id = cursor_u64(&layout.ids);
        if (!cursor_u32(&layout.row_numbers))
            continue;
        buffer_append(ids, &id, sizeof(id));
        count++;
    }
    return count;
}

static uint32_t cell_at(const struct layout *layout, size_t row, size_t column)
{
    struct cursor cells = layout->tables;
    cursor_take(&cells, (row * layout->column_count + column) * sizeof(uint32_t));
    return cursor_u32(&cells);
}

static void read_row(const struct layout *layout, size_t row, struct package_unit *unit)
{
    /* DW_SECT_*. In version 2, which leaves ranges in the program, 8 stands for macros. */
    static const uint32_t kinds[PACKAGE_PARTS] = {
        [PART_ENTRIES] = 1, [PART_ABBREVIATIONS] = 3, [PART_STRING_OFFSETS] = 6, [PART_RANGES] = 8};
    *unit = (struct package_unit){0};
    for (size_t column = 0; column < layout->column_count; column++) {
        for (size_t part = 0; part < PACKAGE_PARTS; part++) {
            if (cell_at(layout, 0, column) != kinds[part] || (part == PART_RANGES && layout->version == 2))
                continue;
            unit->parts[part].offset = cell_at(layout, row, column);
            unit->parts[part].size = cell_at(layout, layout->row_count + row, column);
        }
    }
}

bool package_index_find(struct cursor index, uint64_t id, struct package_unit *unit)
{
    for (struct layout layout = read_layout(index); layout.ids.left;) {
        bool is_wanted = cursor_u64(&layout.ids) == id;
        size_t row = cursor_u32(&layout.row_numbers);
        if (is_wanted && row && row <= layout.row_count) {
            read_row(&layout, row, unit);
            return true;
        }
    }
    return false;
}
