/* The reading half of store.h. */
#include <stdlib.h>

#include "collector/store/database.h"
#include "common/hash.h"

#define RUN_COLUMNS                                                                                          \
    "SELECT id, device, description, first_ns, last_ns, longest_span_ns, received_ns, closed, "              \
    "time_uncertain,"                                                                                        \
    " EXISTS (SELECT 1 FROM runs later WHERE later.device = runs.device AND later.first_ns > runs.last_ns) " \
    "FROM runs"
#define RUN_MATCHES                                                                                          \
    " description IS NOT NULL AND last_ns >= ?2 AND first_ns < ?3 AND (?4 IS NULL OR NOT EXISTS ("           \
    " SELECT key, value FROM json_each(?4) EXCEPT SELECT key, value FROM json_each(description, "            \
    "'$.labels')))"                                                                                          \
    " ORDER BY device, last_ns"
#define BATCH_COLUMNS                                                                                        \
    "SELECT bodies.bytes, end_ns, time_uncertain FROM batches JOIN bodies ON bodies.id = body"
/* The bound on end_ns is what lets the index stop, however much is stored after the range. */
#define IN_RANGE " run = ?1 AND class = ?2 AND end_ns BETWEEN ?3 AND ?5 AND start_ns < ?4"
#define RICHEST_TABLE                                                                                        \
    " FROM symbol_tables WHERE build_id = ?1 ORDER BY source DESC, symbols DESC, digest LIMIT 1"

void store_begin_read(struct store *store)
{
    DATABASE_RUN(store, "BEGIN", "");
}

int store_end_read(struct store *store, struct error *error)
{
    sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return database_result(store, error);
}

void store_runs(struct store *store, const struct store_selection *selection, store_run_visitor *visit,
                void *context)
{
    char *labels = selection->labels ? json_dumps(selection->labels, JSON_COMPACT) : NULL;
    const char *sql = selection->device ? RUN_COLUMNS " WHERE device = ?1 AND" RUN_MATCHES
                                        : RUN_COLUMNS " WHERE" RUN_MATCHES;
    sqlite3_stmt *rows =
        database_query(store, sql, "tiit", selection->device, selection->from_ns, selection->to_ns, labels);
    while (database_row(store, rows)) {
        const struct store_run run = {
            .id = sqlite3_column_int64(rows, 0),
            .device = (const char *)sqlite3_column_text(rows, 1),
            .description = (const char *)sqlite3_column_text(rows, 2),
            .first_ns = sqlite3_column_int64(rows, 3),
            .last_ns = sqlite3_column_int64(rows, 4),
            .longest_span_ns = sqlite3_column_int64(rows, 5),
            .received_ns = sqlite3_column_int64(rows, 6),
            .closed = sqlite3_column_int(rows, 7),
            .time_uncertain = sqlite3_column_int(rows, 8),
            .superseded = sqlite3_column_int(rows, 9),
        };
        if (!visit(context, &run))
            break;
    }
    sqlite3_reset(rows);
    free(labels);
}

static void visit_batches(struct store *store, sqlite3_stmt *rows, store_batch_visitor *visit, void *context)
{
    while (database_row(store, rows)) {
        struct stored_batch batch = {.bytes = sqlite3_column_blob(rows, 0)};
        batch.size = (size_t)sqlite3_column_bytes(rows, 0);
        batch.end_ns = sqlite3_column_int64(rows, 1);
        batch.time_uncertain = sqlite3_column_int(rows, 2);
        if (!visit(context, &batch))
            break;
    }
    sqlite3_reset(rows);
}

static sqlite3_stmt *query_range(struct store *store, const char *sql, const struct store_run *run,
                                 enum batch_class class, const struct store_selection *selection)
{
    int64_t latest_end_ns = LESSER(selection->to_ns, run->last_ns) + run->longest_span_ns;
    return database_query(store, sql, "iiiii", run->id, (int64_t) class, selection->from_ns, selection->to_ns,
                          latest_end_ns);
}

void store_batches(struct store *store, const struct store_run *run, enum batch_class class,
                   const struct store_selection *selection, store_batch_visitor *visit, void *context)
{
    visit_batches(
        store, query_range(store, BATCH_COLUMNS " WHERE" IN_RANGE " ORDER BY end_ns", run, class, selection),
        visit, context);
}

void store_batch(struct store *store, const struct store_run *run, enum batch_class class, int64_t sequence,
                 store_batch_visitor *visit, void *context)
{
    visit_batches(store,
                  database_query(store, BATCH_COLUMNS " WHERE run = ? AND class = ? AND sequence = ?", "iii",
                                 run->id, (int64_t) class, sequence),
                  visit, context);
}

struct store_tally store_tally(struct store *store, const struct store_run *run, enum batch_class class,
                               const struct store_selection *selection)
{
    sqlite3_stmt *row = query_range(
        store,
        "WITH ends AS MATERIALIZED (SELECT min(sequence) AS low, max(sequence) AS high"
        "  FROM batches INDEXED BY batches_by_time WHERE" IN_RANGE ")"
        " SELECT count(*), sum(items), sum(bytes), high,"
        "  coalesce((SELECT max(sequence) FROM batches WHERE run = ?1 AND class = ?2 AND sequence < low), -1)"
        " FROM ends CROSS JOIN batches WHERE run = ?1 AND class = ?2 AND sequence BETWEEN low AND high",
        run, class, selection);
    struct store_tally tally = {0};
    if (database_row(store, row))
        tally = (struct store_tally){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                     sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                                     sqlite3_column_int64(row, 4)};
    sqlite3_reset(row);
    return tally;
}

int64_t store_items_between(struct store *store, const struct store_run *run, enum batch_class class,
                            int64_t after, int64_t last)
{
    return DATABASE_RUN(
        store,
        "SELECT sum(items) FROM batches WHERE run = ? AND class = ? AND items_total > ? AND items_total <= ?",
        "iiii", run->id, (int64_t) class, after, last);
}

int store_table_source(struct store *store, WireBytes build_id)
{
    return (int)DATABASE_RUN(store, "SELECT source" RICHEST_TABLE, "b", build_id);
}

uint64_t store_table_key(struct store *store, WireBytes build_id)
{
    int64_t digest =
        database_number(store, database_query(store, "SELECT digest" RICHEST_TABLE, "b", build_id), -1);
    return digest < 0 ? 0 : hash_bytes((uint64_t)digest, build_id.data, build_id.len) | 1;
}

void store_table_chunks(struct store *store, WireBytes build_id, store_batch_visitor *visit, void *context)
{
    visit_batches(
        store,
        database_query(
            store,
            "SELECT bodies.bytes, end_ns, time_uncertain FROM (SELECT run AS sender, class AS sent_as, "
            "first, "
            "chunks" RICHEST_TABLE ") CROSS JOIN batches CROSS JOIN bodies"
            " WHERE run = sender AND class = sent_as AND sequence BETWEEN first AND first + chunks - 1"
            " AND bodies.id = body ORDER BY sequence",
            "b", build_id),
        visit, context);
}
