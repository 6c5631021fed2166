#include "collector/export/prometheus.h"

#include <string.h>

enum {
    VALUE_BYTES_MAX = 256
};

static void append_value(struct buffer *line, const char *value)
{
    size_t size = strnlen(value, VALUE_BYTES_MAX);
    while (size && (value[size] & 0xc0) == 0x80) /* not within a character */
        size--;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)value[i];
        if (byte == '\\' || byte == '"' || byte == '\n')
            buffer_print(line, "\\%c", byte == '\n' ? 'n' : byte);
        else if (byte < ' ' || byte == 0x7f)
            buffer_print(line, "\\\\x%02x", byte);
        else
            buffer_append(line, &byte, 1);
    }
}

static struct buffer *lines_of(struct exposition *exposition, struct family family)
{
    exposition->families.value_size = sizeof(struct buffer);
    struct buffer *lines = dictionary_entry_text(&exposition->families, family.name);
    const char *ending = strrchr(family.name, '_');
    if (!lines->size)
        buffer_print(lines, "# HELP perfmote_%s %s\n# TYPE perfmote_%s %s\n", family.name, family.help,
                     family.name, ending && strcmp(ending, "_total") == 0 ? "counter" : "gauge");
    return lines;
}

bool exposition_add(struct exposition *exposition, struct family family, const char *const *labels,
                    double value)
{
    struct buffer *line = &exposition->line;
    size_t count = 0;
    line->size = 0;
    buffer_print(line, "perfmote_%s", family.name);
    for (; labels && labels[0]; labels += 2) {
        if (!labels[1] || !*labels[1])
            continue;
        buffer_print(line, "%c%s=\"", count++ ? ',' : '{', labels[0]);
        append_value(line, labels[1]);
        buffer_append(line, "\"", 1);
    }
    buffer_append(line, "}", count > 0);
    bool added;
    dictionary_add(&exposition->series, line->bytes, line->size, &added);
    if (added)
        buffer_print(lines_of(exposition, family), "%s %.15g\n", buffer_text(line), value);
    return added;
}

void exposition_finish(struct exposition *exposition, struct buffer *out)
{
    for (uint32_t i = 0; i < dictionary_count(&exposition->families); i++) {
        struct buffer *lines = dictionary_value(&exposition->families, i);
        buffer_append(out, lines->bytes, lines->size);
        buffer_free(lines);
    }
    dictionary_free(&exposition->families);
    dictionary_free(&exposition->series);
    buffer_free(&exposition->line);
}
