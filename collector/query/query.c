#include "collector/query/query.h"

#include <stdarg.h>
#include <stdio.h>

#include "collector/base/timestamp.h"

void query_note(struct query *query, const char *format, ...)
{
    char sentence[QUERY_NOTES_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(sentence, sizeof(sentence), format, values);
    va_end(values);
    buffer_escape(query->notes, sentence, strlen(sentence), "");
    buffer_append(query->notes, "\n", 1);
}

bool roster_is_widened(const struct roster *roster, struct extent covered)
{
    return covered.is_set &&
           (covered.start_ns < roster->selection.from_ns || covered.end_ns > roster->selection.to_ns);
}

void query_note_covered(struct query *query, const char *subject, struct extent covered)
{
    if (roster_is_widened(query->roster, covered))
        query_note(query, "%s covers %s to %s, since batches and roll-ups count whole.", subject,
                   timestamp_format(covered.start_ns).text, timestamp_format(covered.end_ns).text);
}

void query_mark_covered(const struct query *query, json_t *row, struct extent covered)
{
    if (roster_is_widened(query->roster, covered))
        json_object_update_new(row,
                               json_pack("{ss ss}", "covers_from", timestamp_format(covered.start_ns).text,
                                         "covers_to", timestamp_format(covered.end_ns).text));
}

void query_write_rows(struct query *query, json_t *rows, const struct column *columns, const char *if_empty)
{
    listing_write(query->out, rows, query->request->format == FORMAT_JSON ? NULL : columns, if_empty);
    json_decref(rows);
}
