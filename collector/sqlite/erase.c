/* Deletes from a folder's store for good. */
#include <stdlib.h>

#include "collector/rollup/rollup.h"
#include "collector/sqlite/marks.h"
#include "collector/sqlite/turns.h"
#include "collector/store/erasure.h"

enum {
    CHECKPOINT_TRIES = 30 /* each waits for readers as long as the database may be busy */
};

static struct buffer numbers_of(struct database *store, sqlite3_stmt *rows)
{
    struct buffer numbers = {0};
    while (database_row(store, rows))
        *BUFFER_PUSH(&numbers, int64_t) = sqlite3_column_int64(rows, 0);
    return numbers;
}

static void erase_run(struct database *store, int64_t run)
{
    DATABASE_RUN(store, "DELETE FROM nodes WHERE run = ?", "i", run);
    DATABASE_RUN(store, "DELETE FROM spells WHERE run = ?", "i", run);
    DATABASE_RUN(store, "DELETE FROM tables WHERE run = ? AND NOT whole", "i", run);
    DATABASE_RUN(store, "DELETE FROM runs WHERE id = ?", "i", run);
}

/* It leaves marks, so that the rest of the run shows nothing as missing. */
static void erase_spell(struct database *store, int64_t run, uint64_t key)
{
    for (struct forest forest = {store, run, 0}; forest.class <= BATCH_EVENTS; forest.class ++) {
        struct node_list roots = {0};
        forest_cover_all(&forest, STORE_DAY_NS, &roots);
        for (size_t i = 0; i < node_list_count(&roots); i++)
            if (node_list_at(&roots, i)->spell_key == key)
                forest_expire(&forest, node_list_at(&roots, i));
        node_list_free(&roots);
    }
    DATABASE_RUN(store, "DELETE FROM spells WHERE run = ? AND key = ?", "ii", run, (int64_t)key);
}

static void erase_host(struct database *store, const char *host)
{
    struct buffer runs =
        numbers_of(store, database_query(store, "SELECT id FROM runs WHERE device = ?", "t", host));
    for (size_t i = 0; i < BUFFER_COUNT(&runs, int64_t); i++)
        erase_run(store, BUFFER_ITEMS(&runs, int64_t)[i]);
    buffer_free(&runs);
}

/* False if the chunk is damaged, so that its sender cannot be taken out. */
static bool disown_chunk(struct database *store, int64_t row_id)
{
    struct buffer scratch = {0};
    sqlite3_stmt *row = database_query(store, "SELECT bytes FROM chunks WHERE rowid = ?", "i", row_id);
    WireBytes chunk =
        database_row(store, row) ? erasure_disown(database_blob(row, 0), &scratch) : (WireBytes){0};
    sqlite3_reset(row);
    if (chunk.len)
        DATABASE_RUN(store, "UPDATE chunks SET bytes = ? WHERE rowid = ?", "bi", chunk, row_id);
    buffer_free(&scratch);
    return chunk.len;
}

static bool disown_table(struct database *store, int64_t table)
{
    struct buffer rows =
        numbers_of(store, database_query(store, "SELECT rowid FROM chunks WHERE owner = ?", "i", table));
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < BUFFER_COUNT(&rows, int64_t); i++)
        is_sound = disown_chunk(store, BUFFER_ITEMS(&rows, int64_t)[i]);
    buffer_free(&rows);
    return is_sound;
}

static void erase_tables(struct database *store, const struct erasure *erasure)
{
    struct buffer tables = {0};
    sqlite3_stmt *rows = database_query(store, "SELECT owner, bytes FROM chunks WHERE position = 0", "");
    while (database_row(store, rows))
        if (erasure_has_sender(erasure, database_blob(rows, 1)))
            *BUFFER_PUSH(&tables, int64_t) = sqlite3_column_int64(rows, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&tables, int64_t); i++) {
        int64_t table = BUFFER_ITEMS(&tables, int64_t)[i];
        if (erasure->drops_tables || !disown_table(store, table))
            DATABASE_RUN(store, "DELETE FROM tables WHERE id = ?", "i", table);
    }
    buffer_free(&tables);
}

void database_erase(struct store *base, const struct erasure *erasure)
{
    struct database *store = database_of(base);
    if (!store->rollup)
        rollup_init(store->rollup = must_allocate(1, sizeof(*store->rollup)));
    database_begin_deleting(store);
    FOR_EACH_ERASED (part, erasure) {
        int64_t run = DATABASE_RUN(store, "SELECT id FROM runs WHERE device = ? AND uid = ?", "tb",
                                   part->host, wire_bytes(part->run, sizeof(part->run)));
        if (run && part->spell_key)
            erase_spell(store, run, part->spell_key);
        else if (run)
            erase_run(store, run);
    }
    for (uint32_t i = 0; i < dictionary_count(&erasure->hosts); i++)
        erase_host(store, dictionary_key(&erasure->hosts, i));
    erase_tables(store, erasure);
    database_end_write(base, true);
}

/* Old bytes lie in free pages, in the gaps of live ones and in the log. Only a new copy of the file has none.
 */
void database_scrub(struct store *base)
{
    struct database *store = database_of(base);
    int code = SQLITE_BUSY;
    turn_take(store);
    database_execute(store, "VACUUM");
    for (int tries = 0; !base->failed && code == SQLITE_BUSY && tries < CHECKPOINT_TRIES; tries++)
        code = sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    if (code != SQLITE_OK)
        store_fail(base, "the write-ahead log cannot be emptied: %s", sqlite3_errstr(code));
    turn_give_up(store);
}
