/* The writing half of store.h. */
#include <errno.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/store/database.h"

int store_begin_write(struct store *store, struct error *error)
{
    DATABASE_RUN(store, "BEGIN IMMEDIATE", "");
    return database_result(store, error);
}

int store_end_write(struct store *store, int result, struct error *error)
{
    if (result == 0) {
        DATABASE_RUN(store, "COMMIT", "");
        result = database_result(store, error);
    }
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return result;
}

static int64_t run_of(struct store *store, const struct store_batch *batch)
{
    struct buffer text = {0};
    const char *device = box_text(&text, wire_text(batch->header.device));
    WireBytes uid = wire_bytes(batch->header.run, sizeof(batch->header.run));
    int64_t run = DATABASE_RUN(store, "SELECT id FROM runs WHERE device = ? AND uid = ?", "tb", device, uid);
    if (!run) {
        DATABASE_RUN(store, "INSERT INTO runs (device, uid, first_ns, last_ns) VALUES (?, ?, ?, ?)", "tbii",
                     device, uid, batch->start_ns, batch->end_ns);
        run = sqlite3_last_insert_rowid(store->db);
    }
    buffer_free(&text);
    return run;
}

static void update_run(struct store *store, int64_t run, const struct store_batch *batch)
{
    char *description = batch->description ? json_dumps(batch->description, JSON_COMPACT) : NULL;
    DATABASE_RUN(store,
                 "UPDATE runs SET description = iif(?3 >= last_ns, coalesce(?1, description), "
                 "coalesce(description, ?1)),"
                 " first_ns = min(first_ns, ?2), last_ns = max(last_ns, ?3),"
                 " longest_span_ns = max(longest_span_ns, ?3 - ?2), received_ns = max(received_ns, ?4),"
                 " closed = closed OR ?5, time_uncertain = time_uncertain OR ?6 WHERE id = ?7",
                 "tiiiiii", description, batch->start_ns, batch->end_ns, batch->received_ns,
                 (int64_t)(batch->header.flags & BATCH_CLOSING), (int64_t)batch->time_uncertain, run);
    free(description);
}

/* A second copy keeps its index rows, by which a repeated batch is known, and loses its bodies. */
static void complete_table(struct store *store, int64_t run, int64_t class, int64_t first, int64_t chunks,
                           const struct store_chunk *chunk)
{
    WireBytes build_id = wire_bytes(chunk->build_id, chunk->build_id_size);
    DATABASE_RUN(
        store,
        "INSERT OR IGNORE INTO symbol_tables SELECT build_id, digest, ?4, symbols, run, class, first, chunks"
        " FROM partial_tables WHERE run = ?1 AND first = ?2 AND build_id = ?3 AND class = ?5",
        "iibii", run, first, build_id, (int64_t)chunk->source, class);
    if (!sqlite3_changes(store->db)) {
        DATABASE_RUN(store,
                     "DELETE FROM bodies WHERE id IN"
                     " (SELECT body FROM batches WHERE run = ? AND class = ? AND sequence BETWEEN ? AND ?)",
                     "iiii", run, class, first, first + chunks - 1);
        DATABASE_RUN(
            store, "UPDATE batches SET body = NULL WHERE run = ? AND class = ? AND sequence BETWEEN ? AND ?",
            "iiii", run, class, first, first + chunks - 1);
    }
    DATABASE_RUN(store,
                 "DELETE FROM partial_tables WHERE run = ? AND class = ? AND first = ? AND build_id = ?",
                 "iiib", run, class, first, build_id);
}

/* Chunks may come in any order. A table is used only once it is whole: half of kallsyms would give wrong
 * names. */
static void add_chunk(struct store *store, int64_t run, const struct store_batch *batch)
{
    const struct store_chunk *chunk = &batch->chunk;
    int64_t first = (int64_t)batch->header.sequence - chunk->index;
    int64_t expected = batch->header.flags & BATCH_TABLE_END ? chunk->index + INT64_C(1) : 0;
    const uint64_t digest_mask = UINT64_MAX >> 2; /* SQLite's sums must not overflow */
    int64_t chunks = DATABASE_RUN(
        store,
        "INSERT INTO partial_tables VALUES (?1, ?8, ?2, ?3, ?4, ?5, 1, nullif(?6, 0)) ON CONFLICT DO UPDATE "
        "SET"
        " digest = (digest + ?4) & ?7, symbols = symbols + ?5, chunks = chunks + 1,"
        " expected = coalesce(expected, excluded.expected) RETURNING iif(chunks = expected, chunks, 0)",
        "iibiiiii", run, first, wire_bytes(chunk->build_id, chunk->build_id_size),
        (int64_t)(chunk->digest & digest_mask), (int64_t)batch->header.items, expected, (int64_t)digest_mask,
        (int64_t)batch->header.class);
    if (chunks)
        complete_table(store, run, batch->header.class, first, chunks, chunk);
}

/* 1 if it was new, 0 if it was there, or -EEXIST. */
static int put_one(struct store *store, const struct store_batch *batch, struct error *error)
{
    const struct batch_header *header = &batch->header;
    int64_t run = run_of(store, batch);
    int64_t checksum = database_number(
        store,
        database_query(store, "SELECT checksum FROM batches WHERE run = ? AND class = ? AND sequence = ?",
                       "iii", run, (int64_t)header->class, (int64_t)header->sequence),
        -1);
    if (checksum >= 0 && checksum != header->checksum)
        return error_set(error, EEXIST,
                         "a different batch is already stored with this device, run, class and sequence");
    if (checksum >= 0)
        return 0;
    DATABASE_RUN(store, "INSERT INTO bodies (bytes) VALUES (?)", "b",
                 wire_bytes(batch->bytes, batch_bytes(header)));
    DATABASE_RUN(store, "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", "iiiiiiiiiii", run,
                 (int64_t)header->class, (int64_t)header->sequence, (int64_t)header->checksum,
                 batch->start_ns, batch->end_ns, (int64_t)batch->time_uncertain, (int64_t)header->items,
                 (int64_t)header->items_total, (int64_t)batch_bytes(header),
                 (int64_t)sqlite3_last_insert_rowid(store->db));
    update_run(store, run, batch);
    if (batch_is_table(header))
        add_chunk(store, run, batch);
    return 1;
}

int store_put(struct store *store, const struct store_batch *batches, size_t count, struct error *error)
{
    int stored = 0;
    if (count > 1) /* a lone batch is refused before anything of it is written */
        DATABASE_RUN(store, "SAVEPOINT put", "");
    for (size_t i = 0; i < count && stored >= 0; i++) {
        int result = put_one(store, &batches[i], error);
        stored = result < 0 ? result : stored + result;
    }
    if (count > 1 && stored < 0)
        DATABASE_RUN(store, "ROLLBACK TO put", "");
    if (count > 1)
        DATABASE_RUN(store, "RELEASE put", "");
    return database_result(store, error) < 0 ? -EIO : stored;
}
