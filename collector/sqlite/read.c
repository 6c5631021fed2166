/* Finds rows in a folder's store. */

#include "collector/sqlite/nodes.h"

#define BOXES "SELECT DISTINCT device, hardware FROM runs"
#define SPELLS                                                                                               \
    "SELECT device, uid, hardware, description, received_ns, closed, id, key, time_uncertain, first_ns,"     \
    " spells.last_ns, longest_span_ns, first_sequence, last_sequence"                                        \
    " FROM runs CROSS JOIN spells ON run = id WHERE runs.last_ns >= ?"
#define RICHEST_TABLE                                                                                        \
    " FROM tables WHERE build_id = ? AND whole ORDER BY source DESC, symbols DESC, digest LIMIT 1"

void database_begin_read(struct store *base)
{
    DATABASE_RUN(database_of(base), "BEGIN", "");
}

void database_end_read(struct store *base)
{
    sqlite3_exec(database_of(base)->db, "ROLLBACK", NULL, NULL, NULL);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

void database_boxes(struct store *base, const char *host, box_visitor *visit, void *context)
{
    struct database *store = database_of(base);
    sqlite3_stmt *rows =
        host ? database_query(store, BOXES " WHERE device = ?", "t", host) : database_query(store, BOXES, "");
    while (database_row(store, rows))
        visit(context, text_at(rows, 0), text_at(rows, 1));
}

void database_spells(struct store *base, const char *host, int64_t from_ns, spell_visitor *visit,
                     void *context)
{
    struct database *store = database_of(base);
    sqlite3_stmt *rows = host ? database_query(store, SPELLS " AND device = ?", "it", from_ns, host)
                              : database_query(store, SPELLS, "i", from_ns);
    while (database_row(store, rows))
        visit(context, &(struct found_spell){
                           .sender = {.host = text_at(rows, 0),
                                      .run = database_blob(rows, 1),
                                      .hardware = text_at(rows, 2),
                                      .description = text_at(rows, 3),
                                      .received_ns = sqlite3_column_int64(rows, 4),
                                      .closed = sqlite3_column_int(rows, 5)},
                           .run_id = sqlite3_column_int64(rows, 6),
                           .spell = {.key = (uint64_t)sqlite3_column_int64(rows, 7),
                                     .time_uncertain = sqlite3_column_int(rows, 8),
                                     .extent = extent_between(sqlite3_column_int64(rows, 9),
                                                              sqlite3_column_int64(rows, 10)),
                                     .longest_span_ns = sqlite3_column_int64(rows, 11),
                                     .first_sequence = sqlite3_column_int64(rows, 12),
                                     .last_sequence = sqlite3_column_int64(rows, 13)},
                       });
}

void database_rows(struct store *base, const struct window *windows, size_t count, const struct reach *reach,
                   row_visitor *visit, void *context)
{
    struct database *store = database_of(base);
    for (const struct window *window = windows; window < windows + count && !base->failed; window++) {
        const struct run *run = window->run;
        struct node_list list = {0};
        forest_cover(&(struct forest){store, run->id, reach->class}, window, reach, &list);
        database_place_damage(store, run->device,
                              extent_between(GREATER(run->extent.start_ns, window->from_ns),
                                             LESSER(run->extent.end_ns, window->to_ns)));
        for (size_t i = 0; i < node_list_count(&list) && !base->failed; i++) {
            const struct node *node = node_list_at(&list, i);
            const struct row row = {
                run,        node->stretch, node->spell_key, node_is_leaf(node) ? level_ns[node->level] : 0,
                node->body, false};
            visit(context, &row, node_list_coverage(&list, i));
        }
        node_list_free(&list);
    }
}

void database_bodies(struct store *base, enum batch_class class, const struct row *rows, size_t count,
                     body_visitor *visit, void *context)
{
    (void)class;
    for (const struct row *row = rows; row < rows + count && !base->failed; row++) {
        sqlite3_stmt *body = node_body(database_of(base), &(struct node){.body = row->place});
        database_place_damage(database_of(base), row->run->device,
                              extent_between(row->stretch.start_ns, row->stretch.end_ns));
        if (!base->failed)
            visit(context, row, body ? database_blob(body, 0) : (WireBytes){0});
        sqlite3_reset(body);
    }
}

struct table_summary database_table(struct store *base, WireBytes build_id)
{
    struct table_summary table = {0};
    sqlite3_stmt *row =
        database_query(database_of(base), "SELECT source, digest" RICHEST_TABLE, "b", build_id);
    if (database_row(database_of(base), row))
        table = (struct table_summary){sqlite3_column_int(row, 0), (uint64_t)sqlite3_column_int64(row, 1)};
    sqlite3_reset(row);
    return table;
}

void database_table_chunks(struct store *base, WireBytes build_id, store_chunk_visitor *visit, void *context)
{
    sqlite3_stmt *rows = database_query(database_of(base),
                                        "SELECT bytes FROM chunks WHERE owner = (SELECT id" RICHEST_TABLE
                                        ") ORDER BY position",
                                        "b", build_id);
    while (database_row(database_of(base), rows))
        if (!chunk_check(database_of(base), build_id, database_blob(rows, 0)) ||
            !visit(context, database_blob(rows, 0)))
            break;
    if (base->failed && database_of(base)->found_damage) {
        base->failed = database_of(base)->found_damage = false;
        chunk_check(database_of(base), build_id, wire_text(""));
    }
    sqlite3_reset(rows);
}

int64_t database_bytes(struct store *base)
{
    return DATABASE_RUN(database_of(base),
                        "SELECT (page_count - freelist_count) * page_size"
                        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                        "");
}
