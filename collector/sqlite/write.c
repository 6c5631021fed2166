/* The writing half of store.h. */
#include <errno.h>

#include "collector/base/box_text.h"
#include "collector/sqlite/spells.h"
#include "common/clock.h"

static int64_t run_of(struct database *store, const struct sender *sender, int64_t end_ns)
{
    int64_t run = DATABASE_RUN(store, "SELECT id FROM runs WHERE device = ? AND uid = ?", "tb", sender->host,
                               sender->run);
    if (run)
        return run;
    DATABASE_RUN(store, "INSERT INTO runs (device, uid, last_ns) VALUES (?, ?, ?)", "tbi", sender->host,
                 sender->run, end_ns);
    return sqlite3_last_insert_rowid(store->db);
}

static void update_run(struct database *store, int64_t run, const struct sender *sender,
                       const struct stretch *stretch)
{
    DATABASE_RUN(
        store,
        "UPDATE runs SET last_ns = max(last_ns, ?), puts = puts + 1, received_ns = max(received_ns, ?),"
        " closed = closed OR ? WHERE id = ?",
        "iiii", stretch->end_ns, sender->received_ns, (int64_t)sender->closed, run);
    spell_note_hardware(store, run, sender->hardware);
    if (sender->class != BATCH_MEASUREMENTS)
        return;
    int64_t due_ns =
        GREATER(time_floor(stretch->dated_ns, level_ns[1]) + level_ns[1], clock_ns(CLOCK_REALTIME));
    DATABASE_RUN(store, "UPDATE runs SET due_ns = ?2 WHERE id = ?1 AND (due_ns IS NULL OR due_ns > ?2)", "ii",
                 run, due_ns);
}

static void note_use(struct database *store, int64_t key, int64_t class, int64_t dated_ns)
{
    const int64_t use[] = {key, class, time_floor(dated_ns, USE_UNIT_NS)};
    bool added;
    dictionary_add(&store->noted_uses, use, sizeof(use), &added);
    if (added)
        DATABASE_RUN(store,
                     "INSERT INTO uses VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET dated_ns = ?3 WHERE "
                     "dated_ns < ?3",
                     "iii", use[0], use[1], use[2]);
}

/* Chunks may come in any order. A table is used only once it is whole: half of kallsyms would give wrong
 * names. Of a second copy only the nodes stay, by which a repeated batch is known. */
static void add_chunk(const struct forest *forest, const struct table_chunk *chunk, int64_t dated_ns)
{
    struct database *store = forest->store;
    int64_t table = DATABASE_RUN(
        store,
        "INSERT INTO tables VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 1, nullif(?9, 0), 0, ?10, ?11)"
        " ON CONFLICT (run, class, first, build_id) WHERE NOT whole DO UPDATE SET"
        " digest = (digest + ?7) & ?12, symbols = symbols + ?8, chunks = chunks + 1,"
        " expected = coalesce(expected, excluded.expected), dated_ns = ?10, stored_ns = ?11 RETURNING id",
        "biiiiiiiiiii", chunk->build_id, (int64_t)store_use_key(chunk->build_id), chunk->source, forest->run,
        forest->class, chunk->first, (int64_t)(chunk->digest & STORE_DIGEST_MASK), chunk->symbols,
        chunk->expected, dated_ns, clock_ns(CLOCK_REALTIME), (int64_t)STORE_DIGEST_MASK);
    DATABASE_RUN(store, "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)", "iib", table, chunk->position,
                 chunk->body);
    DATABASE_RUN(store, "UPDATE OR IGNORE tables SET whole = 1 WHERE id = ? AND chunks = expected", "i",
                 table);
    DATABASE_RUN(store, "DELETE FROM tables WHERE id = ? AND chunks = expected AND NOT whole", "i", table);
}

/* A roll-up that comes from another store is of an hour, and has no batches. */
static void add_node(const struct forest *forest, const struct sender *sender, const struct stretch *stretch,
                     WireBytes coverage, WireBytes body)
{
    struct node node = {.stretch = *stretch,
                        .level = stretch->first >= 0 && stretch->first < stretch->sequence ? LEVEL_KEPT : 0};
    if (sender->description)
        node.spell_key = spell_note(forest, sender->description, stretch,
                                    (node.level ? stretch->opens_ns : stretch->end_ns) - stretch->start_ns);
    node_insert(forest, &node, coverage, body);
    update_run(forest->store, forest->run, sender, stretch);
}

void database_add(struct store *base, const struct sender *sender, const struct stretch *stretch,
                  WireBytes coverage, WireBytes body)
{
    struct database *store = database_of(base);
    add_node(&(struct forest){store, run_of(store, sender, stretch->end_ns), sender->class}, sender, stretch,
             coverage, body);
}

void database_add_chunk(struct store *base, const struct sender *sender, const struct table_chunk *chunk,
                        int64_t used_ns)
{
    struct database *store = database_of(base);
    add_chunk(&(struct forest){store, run_of(store, sender, 0), sender->class}, chunk, used_ns);
    for (int64_t class = BATCH_MEASUREMENTS; class <= BATCH_EVENTS; class ++)
        note_use(store, (int64_t)store_use_key(chunk->build_id), class, used_ns);
}

/* 1 if it was new, 0 if it is there or has expired, or -EEXIST. */
static int put_one(struct database *store, const struct store_batch *batch, const char *host)
{
    const struct batch_header *header = &batch->header;
    const struct sender sender = sender_of(batch, host);
    const struct stretch stretch = stretch_of(batch);
    const struct forest forest = {store, run_of(store, &sender, batch->end_ns), header->class};
    struct node known;
    if (forest_root_from(&forest, stretch.sequence, &known) &&
        stretch_first(&known.stretch) <= stretch.sequence)
        return forest_node_at(&forest, stretch.sequence, &known) && known.stretch.checksum != header->checksum
                   ? -EEXIST
                   : 0;
    add_node(&forest, &sender, &stretch, wire_bytes(batch->coverage.bytes, batch->coverage.size),
             wire_bytes(batch->bytes, batch_is_table(header) ? 0 : batch_bytes(header)));
    for (size_t i = 0; i < BUFFER_COUNT(&batch->uses, int64_t); i++)
        note_use(store, BUFFER_ITEMS(&batch->uses, int64_t)[i], header->class, stretch.dated_ns);
    if (batch_is_table(header)) {
        const struct table_chunk chunk = table_chunk_of(batch);
        add_chunk(&forest, &chunk, stretch.dated_ns);
    }
    return 1;
}

int database_put(struct store *base, const struct store_batch *batches, size_t count)
{
    struct database *store = database_of(base);
    int stored = 0;
    if (count > 1) /* a lone batch is refused before anything of it is written */
        DATABASE_RUN(store, "SAVEPOINT put", "");
    for (size_t i = 0; i < count && stored >= 0; i++) {
        struct buffer host = {0};
        int result = put_one(store, &batches[i], box_text(&host, wire_text(batches[i].header.device)));
        buffer_free(&host);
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
