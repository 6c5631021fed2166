#include "collector/export/annotated.h"

#include <stdlib.h>
#include <string.h>

#include "collector/base/json_fields.h"
#include "collector/export/listing.h"

#define DIFFERS_MARK "[source differs]"

void annotated_add_span(json_t *row, json_t *span)
{
    char *text = json_dumps(span, JSON_COMPACT);
    json_array_append_new(json_object_get(row, "spans"), json_string_nocheck(text));
    json_decref(span);
    free(text);
}

/* The caller releases them. */
static json_t *spans_of(const json_t *row)
{
    const json_t *texts = json_object_get(row, "spans");
    json_t *spans = json_array();
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(spans, json_loads(json_string_value(json_array_get(texts, i)), 0, NULL));
    return spans;
}

void annotated_write_json(struct buffer *out, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_copy(json_array_get(rows, i));
        json_object_set_new(row, "spans", spans_of(row));
        listing_write_json(out, row);
        json_decref(row);
    }
}

static void append_text(struct buffer *out, const char *text)
{
    for (size_t size; *text; text += size + (text[size] == '\t')) {
        size = strcspn(text, "\t");
        buffer_escape(out, text, size, "");
        buffer_append(out, " ", text[size] == '\t');
    }
}

static void write_code(struct buffer *out, const json_t *span)
{
    const json_t *translated = json_object_get(span, "translated");
    const json_t *machine = json_object_get(span, json_object_get(span, "code") ? "code" : "jited");
    for (size_t i = 0; i < json_array_size(translated); i++) {
        const json_t *item = json_array_get(translated, i);
        buffer_print(out, "%19s%6lld: %s\n", "", field_number(item, "index"), field_text(item, "text"));
    }
    for (size_t i = 0; i < json_array_size(machine); i++) {
        const json_t *item = json_array_get(machine, i);
        buffer_print(out, "%8s %8.0lld %16llx: %s\n", "", field_number(item, "samples"),
                     field_number(item, "offset"), field_text(item, "text"));
    }
}

static const char *explain_lack(const json_t *row)
{
    const char *lacks = field_text(row, "lacks");
    if (json_object_get(row, "lines_missing"))
        return "its lines were left out: too many for the agent's --memory, or misplaced by the kernel";
    if (strcmp(lacks, "table") == 0)
        return "its table has not arrived";
    return strcmp(lacks, "debug_file") == 0 ? "lines need its debug file: see --symbols"
                                            : "no line information";
}

static bool source_differs(const json_t *row)
{
    return json_is_true(json_object_get(row, "source_differs"));
}

static void write_row(struct buffer *out, const json_t *row, bool names_program)
{
    const char *file = field_text(row, "file");
    const char *source = field_text(row, "source");
    buffer_print(out, "%7.2f%% %8lld  ", 100 * json_real_value(json_object_get(row, "share")),
                 field_number(row, "samples"));
    if (names_program && json_object_get(row, "build_id")) {
        append_text(out, field_text(row, "program"));
        buffer_print(out, " %.8s ", field_text(row, "build_id"));
    } else if (names_program) {
        buffer_print(out, "%s %.8s ", field_text(row, "tag"), field_text(row, "table"));
    }
    append_text(out, field_text(row, "function"));
    buffer_append(out, "  ", 2);
    append_text(out, basename(file));
    if (*field_text(row, "lacks"))
        buffer_print(out, "(%s)", explain_lack(row));
    else
        buffer_print(out, ":%lld  ", field_number(row, "line"));
    if (source_differs(row))
        buffer_print(out, "%s  ", DIFFERS_MARK);
    append_text(out, source + strspn(source, " \t"));
    buffer_append(out, "\n", 1);
    json_t *spans = spans_of(row);
    for (size_t i = 0; i < json_array_size(spans); i++)
        write_code(out, json_array_get(spans, i));
    json_decref(spans);
}

void annotated_write(struct buffer *out, const json_t *rows, uint64_t limit)
{
    size_t count = json_array_size(rows);
    bool several = false;
    for (size_t i = 1; i < count; i++)
        for (const char *const *key = (const char *const[]){"tag", "table", "build_id", NULL}; *key; key++)
            several |= strcmp(field_text(json_array_get(rows, i), *key),
                              field_text(json_array_get(rows, 0), *key)) != 0;
    if (!count)
        buffer_print(out,
                     "No BPF program or function of that name has samples or lines in the range. `query "
                     "events` lists the programs that were loaded, and `query profile` the functions.\n");
    else
        buffer_print(out, "   SHARE  SAMPLES  %sFUNCTION  LINE  SOURCE\n",
                     !several                                               ? ""
                     : json_object_get(json_array_get(rows, 0), "build_id") ? "MODULE  BUILD  "
                                                                            : "TAG  TABLE  ");
    size_t shown = limit ? LESSER(limit, count) : count;
    bool any_differs = false;
    for (size_t i = 0; i < shown; i++) {
        write_row(out, json_array_get(rows, i), several);
        any_differs |= source_differs(json_array_get(rows, i));
    }
    if (any_differs)
        buffer_print(
            out,
            "%s: the file's checksum is not that of the source that was compiled, so the text may be of "
            "another line. Put that release's source beside its debug file.\n",
            DIFFERS_MARK);
}
