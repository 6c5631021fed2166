#include "collector/query/query.h"

#include <stdarg.h>
#include <stdio.h>

#include "collector/base/timestamp.h"

enum {
    STEPS_WANTED = 400
};

void query_note(struct query *query, const char *format, ...)
{
    char sentence[QUERY_NOTES_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(sentence, sizeof(sentence), format, values);
    va_end(values);
    if (strstr(buffer_text(query->notes), sentence)) /* the other side has said so */
        return;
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

int64_t query_usual_step(const struct roster *roster)
{
    static const int64_t seconds[] = {1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, 604800};
    int64_t batch_ns = LESSER(roster->longest_span_ns / 10 * 9, 60 * NS_PER_S);
    int64_t least_ns = GREATER((roster->extent.end_ns - roster->extent.start_ns) / STEPS_WANTED, batch_ns);
    size_t i = 0;
    while (i + 1 < COUNT_OF(seconds) && seconds[i] * NS_PER_S < least_ns)
        i++;
    return seconds[i] * NS_PER_S;
}

void query_write_ranked(struct query *query, json_t *rows, const struct column *columns, const char *if_empty)
{
    size_t count = json_array_size(rows);
    size_t limit =
        query->request->format == FORMAT_TOP || query->request->has_limit ? query->request->limit : 0;
    for (size_t i = count; limit && i > limit; i--)
        json_array_remove(rows, i - 1);
    if (limit && count > limit)
        query_note(query, "%zu more lines are not shown; --limit 0 shows all.", count - limit);
    query_write_rows(query, rows, columns, if_empty);
}
