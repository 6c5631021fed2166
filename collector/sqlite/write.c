/* The writing half of store.h. */
#include <errno.h>

#include "collector/base/box_text.h"
#include "collector/sqlite/spells.h"
#include "common/clock.h"

static int64_t run_of(struct database *store, const struct store_batch *batch)
{
    struct buffer text = {0};
    const char *device = box_text(&text, wire_text(batch->header.device));
    WireBytes uid = wire_bytes(batch->header.run, sizeof(batch->header.run));
    int64_t run = DATABASE_RUN(store, "SELECT id FROM runs WHERE device = ? AND uid = ?", "tb", device, uid);
    if (!run) {
        DATABASE_RUN(store, "INSERT INTO runs (device, uid, last_ns) VALUES (?, ?, ?)", "tbi", device, uid,
                     batch->end_ns);
        run = sqlite3_last_insert_rowid(store->db);
    }
    buffer_free(&text);
    return run;
}

static void update_run(struct database *store, int64_t run, const struct store_batch *batch, int64_t dated_ns)
{
    DATABASE_RUN(
        store,
        "UPDATE runs SET last_ns = max(last_ns, ?), puts = puts + 1, received_ns = max(received_ns, ?),"
        " closed = closed OR ? WHERE id = ?",
        "iiii", batch->end_ns, batch->received_ns, (int64_t)(batch->header.flags & BATCH_CLOSING), run);
    spell_note_hardware(store, run, batch->box.hardware);
    if (batch->header.class != BATCH_MEASUREMENTS)
        return;
    int64_t due_ns = GREATER(time_floor(dated_ns, level_ns[1]) + level_ns[1], clock_ns(CLOCK_REALTIME));
    DATABASE_RUN(store, "UPDATE runs SET due_ns = ?2 WHERE id = ?1 AND (due_ns IS NULL OR due_ns > ?2)", "ii",
                 run, due_ns);
}

static void note_uses(struct database *store, const struct store_batch *batch, int64_t dated_ns)
{
    for (size_t i = 0; i < BUFFER_COUNT(&batch->uses, int64_t); i++) {
        const int64_t use[] = {BUFFER_ITEMS(&batch->uses, int64_t)[i], batch->header.class,
                               time_floor(dated_ns, USE_UNIT_NS)};
        bool added;
        dictionary_add(&store->noted_uses, use, sizeof(use), &added);
        if (added)
            DATABASE_RUN(store,
                         "INSERT INTO uses VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET dated_ns = ?3"
                         " WHERE dated_ns < ?3",
                         "iii", use[0], use[1], use[2]);
    }
}

/* Chunks may come in any order. A table is used only once it is whole: half of kallsyms would give wrong
 * names. Of a second copy only the nodes stay, by which a repeated batch is known. */
static void add_chunk(struct database *store, int64_t run, const struct store_batch *batch, int64_t dated_ns)
{
    const struct store_chunk *chunk = &batch->chunk;
    WireBytes build_id = wire_bytes(chunk->build_id, chunk->build_id_size);
    int64_t expected = batch->header.flags & BATCH_TABLE_END ? chunk->index + INT64_C(1) : 0;
    int64_t table = DATABASE_RUN(
        store,
        "INSERT INTO tables VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 1, nullif(?9, 0), 0, ?10, ?11)"
        " ON CONFLICT (run, class, first, build_id) WHERE NOT whole DO UPDATE SET"
        " digest = (digest + ?7) & ?12, symbols = symbols + ?8, chunks = chunks + 1,"
        " expected = coalesce(expected, excluded.expected), dated_ns = ?10, stored_ns = ?11 RETURNING id",
        "biiiiiiiiiii", build_id, (int64_t)store_use_key(build_id), (int64_t)chunk->source, run,
        (int64_t)batch->header.class, (int64_t)batch->header.sequence - chunk->index,
        (int64_t)(chunk->digest & STORE_DIGEST_MASK), (int64_t)batch->header.items, expected, dated_ns,
        clock_ns(CLOCK_REALTIME), (int64_t)STORE_DIGEST_MASK);
    DATABASE_RUN(store, "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)", "iib", table, (int64_t)chunk->index,
                 wire_bytes(batch->bytes, batch_bytes(&batch->header)));
    DATABASE_RUN(store, "UPDATE OR IGNORE tables SET whole = 1 WHERE id = ? AND chunks = expected", "i",
                 table);
    DATABASE_RUN(store, "DELETE FROM tables WHERE id = ? AND chunks = expected AND NOT whole", "i", table);
}

/* 1 if it was new, 0 if it is there or has expired, or -EEXIST. */
static int put_one(struct database *store, const struct store_batch *batch)
{
    const struct batch_header *header = &batch->header;
    const struct forest forest = {store, run_of(store, batch), header->class};
    struct node node = {.stretch = stretch_of(batch)};
    struct node known;
    int64_t sequence = node.stretch.sequence;
    if (forest_root_from(&forest, sequence, &known) && stretch_first(&known.stretch) <= sequence)
        return forest_node_at(&forest, sequence, &known) && known.stretch.checksum != header->checksum
                   ? -EEXIST
                   : 0;
    if (batch->box.description)
        node.spell_key =
            spell_note(&forest, batch->box.description, &node.stretch, batch->end_ns - batch->start_ns);
    node_insert(&forest, &node, wire_bytes(batch->coverage.bytes, batch->coverage.size),
                wire_bytes(batch->bytes, batch_is_table(header) ? 0 : batch_bytes(header)));
    update_run(store, forest.run, batch, node.stretch.dated_ns);
    note_uses(store, batch, node.stretch.dated_ns);
    if (batch_is_table(header))
        add_chunk(store, forest.run, batch, node.stretch.dated_ns);
    return 1;
}

int database_put(struct store *base, const struct store_batch *batches, size_t count)
{
    struct database *store = database_of(base);
    int stored = 0;
    if (count > 1) /* a lone batch is refused before anything of it is written */
        DATABASE_RUN(store, "SAVEPOINT put", "");
    for (size_t i = 0; i < count && stored >= 0; i++) {
        int result = put_one(store, &batches[i]);
        stored = result < 0 ? result : stored + result;
    }
    if (count > 1 && stored < 0) {
        DATABASE_RUN(store, "ROLLBACK TO put", "");
        dictionary_free(&store->noted_uses);
    }
    if (count > 1)
        DATABASE_RUN(store, "RELEASE put", "");
    return stored;
}
