#include "collector/export/listing.h"

#include <string.h>

#include "common/units.h"

enum {
    COLUMNS_MAX = 20,
    WIDTH_MAX = 48, /* one long cell pushes its own line out, and no other */
};

static int append_json(const char *text, size_t size, void *out)
{
    for (const char *erase; (erase = memchr(text, 0x7f, size));
         size -= (size_t)(erase + 1 - text), text = erase + 1) {
        buffer_append(out, text, (size_t)(erase - text));
        buffer_print(out, "\\u007F"); /* the one control character that jansson leaves alone */
    }
    buffer_append(out, text, size);
    return 0;
}

void listing_write_json(struct buffer *out, const json_t *row)
{
    json_dump_callback(row, append_json, out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
    buffer_append(out, "\n", 1);
}

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

static void write_size(struct buffer *cell, int64_t bytes)
{
    uint64_t size = bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes;
    if (size < 10 * MIB || size % MIB == 0)
        buffer_print(cell, "%s%s", bytes < 0 ? "-" : "", units_size(size).text);
    else
        buffer_print(cell, "%.1fM", (double)bytes / MIB);
}

static void write_scalar(struct buffer *cell, const json_t *value, const char *key)
{
    if (json_is_string(value))
        buffer_escape(cell, json_string_value(value), json_string_length(value), "");
    else if (json_is_real(value) && json_real_value(value) >= 1e4 && !ends_with(key, "_percent"))
        buffer_print(cell, "%.0f", json_real_value(value));
    else if (json_is_real(value))
        buffer_print(cell, ends_with(key, "_percent") ? "%.2f%%" : "%.4g", json_real_value(value));
    else if (json_is_integer(value) && ends_with(key, "_bytes"))
        write_size(cell, json_integer_value(value));
    else if (json_is_integer(value) && ends_with(key, "_ns"))
        buffer_print(cell, "%.3fs", (double)json_integer_value(value) / NS_PER_S);
    else if (json_is_true(value))
        buffer_print(cell, "yes");
    else if (json_is_integer(value))
        buffer_print(cell, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
}

/* Returns its width in characters. */
static size_t write_cell(struct buffer *cell, json_t *value, const char *key)
{
    const char *name;
    json_t *item;
    cell->size = 0;
    write_scalar(cell, value, key);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append(cell, ",", i > 0);
        write_scalar(cell, json_array_get(value, i), "");
    }
    json_object_foreach (value, name, item) {
        buffer_append(cell, ",", cell->size > 0);
        buffer_escape(cell, name, strlen(name), "");
        buffer_append(cell, "=", 1);
        write_scalar(cell, item, "");
    }
    buffer_append(cell, "-", cell->size == 0);
    size_t width = 0;
    for (size_t i = 0; i < cell->size; i++)
        width += (cell->bytes[i] & 0xc0) != 0x80;
    return width;
}

struct layout {
    size_t widths[COLUMNS_MAX];
    bool numeric[COLUMNS_MAX];
};

static void write_line(struct buffer *out, const json_t *row, const struct column *columns,
                       const struct layout *layout, struct buffer *cell)
{
    for (size_t i = 0; columns[i].title; i++) {
        size_t width = write_cell(cell, json_object_get(row, columns[i].key), columns[i].key);
        int padding = (int)(GREATER(layout->widths[i], width) - width);
        bool last = !columns[i + 1].title;
        buffer_print(out, "%*s%s%*s%s", layout->numeric[i] ? padding : 0, "", buffer_text(cell),
                     layout->numeric[i] || last ? 0 : padding, "", last ? "\n" : "  ");
    }
}

static void write_table(struct buffer *out, const json_t *rows, const struct column *columns)
{
    struct layout layout = {0};
    struct buffer cell = {0};
    json_t *titles = json_object();
    for (size_t i = 0; columns[i].title; i++) {
        json_object_set_new(titles, columns[i].key, json_string(columns[i].title));
        layout.widths[i] = strlen(columns[i].title);
        for (size_t row = 0; row < json_array_size(rows); row++) {
            json_t *value = json_object_get(json_array_get(rows, row), columns[i].key);
            size_t width = write_cell(&cell, value, columns[i].key);
            layout.widths[i] = GREATER(layout.widths[i], LESSER(width, WIDTH_MAX));
            layout.numeric[i] |= json_is_number(value);
        }
    }
    write_line(out, titles, columns, &layout, &cell);
    for (size_t row = 0; row < json_array_size(rows); row++)
        write_line(out, json_array_get(rows, row), columns, &layout, &cell);
    json_decref(titles);
    buffer_free(&cell);
}

void listing_write(struct buffer *out, const json_t *rows, const struct column *columns, const char *if_empty)
{
    for (size_t row = 0; !columns && row < json_array_size(rows); row++)
        listing_write_json(out, json_array_get(rows, row));
    if (columns && json_array_size(rows))
        write_table(out, rows, columns);
    else if (columns)
        buffer_print(out, "%s\n", if_empty);
}
