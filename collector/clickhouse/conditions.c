/* The pieces of SQL that choose rows of `batches`. */
#include <inttypes.h>

#include "collector/clickhouse/client.h"

void clickhouse_print_range(const struct clickhouse *store, struct buffer *sql, int64_t from_ns,
                            int64_t to_ns)
{
    clickhouse_print(
        store, sql,
        "end_ns >= ?i AND opens_ns < ?i AND (odd = 1 OR (day >= toDate(?i) AND day <= toDate(?i)))",
        GREATER(from_ns, -INT64_MAX), GREATER(to_ns, -INT64_MAX), clickhouse_day(from_ns),
        clickhouse_day(to_ns) + 1);
}

void clickhouse_print_item(struct buffer *items, int64_t number)
{
    buffer_print(items, "%s%" PRId64, items->size ? ", " : "", number);
}

void run_list_add(const struct clickhouse *store, struct run_list *list, const struct run *run)
{
    const char *comma = list->count ? ", " : "";
    struct buffer name = {0};
    buffer_append(&name, run->uid, sizeof(run->uid));
    buffer_print(&name, "%s", run->host);
    clickhouse_print(store, &list->keys, "?s(?t, ?b)", comma, run->host,
                     wire_bytes(run->uid, sizeof(run->uid)));
    clickhouse_print(store, &list->names, "?s?b", comma, wire_bytes(name.bytes, name.size));
    clickhouse_print_item(&list->positions, (int64_t)++list->count);
    buffer_free(&name);
}

const char *run_list_condition(struct run_list *list)
{
    list->condition.size = 0;
    buffer_print(&list->condition, "(device, run) IN (%s)", buffer_text(&list->keys));
    return buffer_text(&list->condition);
}

const char *run_list_position(struct run_list *list)
{
    list->position.size = 0;
    buffer_print(&list->position, "toInt64(transform(concat(run, device), [%s], [%s], 0))",
                 buffer_text(&list->names), buffer_text(&list->positions));
    return buffer_text(&list->position);
}

void run_list_free(struct run_list *list)
{
    buffer_free(&list->keys);
    buffer_free(&list->names);
    buffer_free(&list->positions);
    buffer_free(&list->condition);
    buffer_free(&list->position);
    list->count = 0;
}
