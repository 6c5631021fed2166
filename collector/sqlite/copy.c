/* Copies a folder's store to ClickHouse: the finest nodes that it has, its marks, and its tables. Rows keep
 * their identities, so a copy that was cut short can be run again. */
#include "collector/sqlite/nodes.h"

struct copying {
    struct database *store;
    struct store *target;
    int64_t batches;
};

static void copy_node(struct copying *copying, const struct forest *forest, struct sender sender,
                      const struct node *node, WireBytes coverage)
{
    struct database *store = copying->store;
    sqlite3_stmt *spell = database_query(store, "SELECT description FROM spells WHERE run = ? AND key = ?",
                                         "ii", forest->run, (int64_t)node->spell_key);
    sender.description = database_row(store, spell) ? (const char *)sqlite3_column_text(spell, 0) : NULL;
    sqlite3_stmt *body = node_body(store, node);
    if (node_check(store, sender.host, node, body))
        clickhouse_add(copying->target, &sender, &node->stretch, coverage,
                       body ? database_blob(body, 0) : (WireBytes){0});
    sqlite3_reset(body);
    sqlite3_reset(spell);
    copying->batches += node->stretch.first < 0 ? 0 : node->stretch.sequence - node->stretch.first + 1;
}

static void copy_forest(struct copying *copying, const struct forest *forest, const struct sender *sender)
{
    struct node_list list = {0};
    forest_cover_all(forest, 0, &list);
    for (size_t i = 0; i < node_list_count(&list) && !copying->target->failed; i++)
        copy_node(copying, forest, *sender, node_list_at(&list, i), node_list_coverage(&list, i));
    node_list_free(&list);
}

static void copy_runs(struct copying *copying)
{
    sqlite3_stmt *rows =
        database_query(copying->store, "SELECT id, device, uid, hardware, received_ns, closed FROM runs", "");
    while (!copying->target->failed && database_row(copying->store, rows)) {
        struct sender sender = {.host = (const char *)sqlite3_column_text(rows, 1),
                                .run = database_blob(rows, 2),
                                .hardware = (const char *)sqlite3_column_text(rows, 3),
                                .received_ns = sqlite3_column_int64(rows, 4),
                                .closed = sqlite3_column_int(rows, 5)};
        for (; sender.class < BATCH_CLASSES; sender.class ++)
            copy_forest(copying,
                        &(struct forest){copying->store, sqlite3_column_int64(rows, 0), sender.class},
                        &sender);
    }
    sqlite3_reset(rows);
}

/* A whole table may have outlasted its run, so it goes under its digest. One chunk carries the
 * table's sums. */
static void copy_tables(struct copying *copying)
{
    sqlite3_stmt *rows =
        database_query(copying->store,
                       "SELECT iif(whole, '', coalesce(device, '')), iif(whole, source || ' ' || digest, "
                       "uid), class, build_id, first,"
                       " position, source, digest, symbols, expected, bytes,"
                       " position = (SELECT min(position) FROM chunks WHERE owner = tables.id)"
                       " FROM tables CROSS JOIN chunks ON owner = tables.id LEFT JOIN runs ON runs.id = run",
                       "");
    while (!copying->target->failed && database_row(copying->store, rows)) {
        bool carries = sqlite3_column_int(rows, 11);
        clickhouse_add_chunk(
            copying->target,
            &(struct sender){.host = (const char *)sqlite3_column_text(rows, 0),
                             .run = database_blob(rows, 1),
                             .class = sqlite3_column_int(rows, 2)},
            &(struct table_chunk){.build_id = database_blob(rows, 3),
                                  .first = sqlite3_column_int64(rows, 4),
                                  .position = sqlite3_column_int64(rows, 5),
                                  .source = sqlite3_column_int64(rows, 6),
                                  .digest = carries ? (uint64_t)sqlite3_column_int64(rows, 7) : 0,
                                  .symbols = carries ? sqlite3_column_int64(rows, 8) : 0,
                                  .expected = sqlite3_column_int64(rows, 9),
                                  .body = database_blob(rows, 10)});
    }
    sqlite3_reset(rows);
}

int store_copy_to_clickhouse(struct store *store, struct store *target, int64_t *batches, struct error *error)
{
    struct copying copying = {database_of(store), target, 0};
    int result = store_begin_write(target, error);
    if (result == 0) {
        store_begin_read(store);
        copy_tables(&copying);
        copy_runs(&copying);
        result = store_end_read(store, error);
    }
    *batches = copying.batches;
    return store_end_write(target, result, error);
}
