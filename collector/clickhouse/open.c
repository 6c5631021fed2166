/* Opens a store in ClickHouse, and holds its schema. Each server is set up by itself, so a cluster needs no
 * ZooKeeper. */
#include <errno.h>
#include <stdlib.h>

#include "collector/clickhouse/client.h"
#include "common/log.h"

enum {
    FORMAT_VERSION = 2
};

/* Each has a table NAME_local on every server, and in a cluster a table NAME over them all. The same row
 * always goes to the same shard, where FINAL reads its copies as one. */
static const struct {
    const char *name;
    const char *definition;
    const char *shard;
} tables[] = {
    /* A batch and its samples are one row, so they are stored, and counted, together. `odd` is set where
     * `day` does not tell the row's time, and for a day that is thinned; the other rows are even, and only
     * they have samples in the arrays. Of two copies, the one with the higher `version` came first. Only rows
     * of format 1 have `events`, and only later ones `coverage`. */
    {"batches",
     "(audit UInt8, odd UInt8, day Date, device String, run String, class UInt8, sequence Int64, first Int64,"
     " checksum Int64, start_ns Int64, opens_ns Int64, end_ns Int64, received_ns Int64, uncertain UInt8,"
     " closed UInt8, items Int64, items_total Int64, bytes Int64, version UInt64, description String,"
     " body String, events Array(String), kind Array(UInt64), task Array(UInt64),"
     " user_stack Array(UInt64), kernel_stack Array(UInt64), cpu Array(UInt32), samples Array(UInt64),"
     " weight Array(UInt64), reads Array(Array(UInt64)), hardware String, coverage String)"
     " ENGINE = ReplacingMergeTree(version) PARTITION BY (audit, odd, day)"
     " ORDER BY (device, run, class, sequence) SETTINGS index_granularity = 128",
     "cityHash64(concat(device, hardware))"},
    /* Roll-ups, each of an hour at most, beside the even batches that they sum. `odd` is 2. `body` is the
     * first part, with the totals, and `parts` the rest. A batch that joins no other is here as it came. */
    {"hours",
     "(audit UInt8, odd UInt8, day Date, device String, run String, class UInt8, sequence Int64, first Int64,"
     " checksum Int64, start_ns Int64, opens_ns Int64, end_ns Int64, items Int64, items_total Int64, bytes "
     "Int64,"
     " made_ns Int64, version UInt64, uncertain UInt8, description String, hardware String, coverage String,"
     " body String, parts String) ENGINE = ReplacingMergeTree PARTITION BY (audit, odd, day)"
     " ORDER BY (device, run, class, sequence, first) SETTINGS index_granularity = 8",
     "cityHash64(concat(device, hardware))"},
    /* The days whose even batches have gone, or are about to. See thinning.c. */
    {"thinned",
     "(day Date, since_ns Int64) ENGINE = MergeTree ORDER BY day SETTINGS index_granularity = 1024",
     "toUInt16(day)"},
    /* What the samples' numbers stand for: stacks, modules, tasks and events. See words.h. */
    {"words",
     "(day Date, id UInt64, bytes String) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id"
     " SETTINGS index_granularity = 256",
     "id"},
    {"chunks",
     "(build_id String, device String, run String, class UInt8, first Int64, position Int64, source Int64,"
     " digest UInt64, symbols Int64, expected Int64, body String) ENGINE = ReplacingMergeTree"
     " ORDER BY (build_id, device, run, class, first, position) SETTINGS index_granularity = 16",
     "cityHash64(build_id)"},
    /* See roster.h. Nothing here is a sum, so a batch that is inserted twice changes nothing. */
    {"spells",
     "(month Date, device String, run String, hardware String, spell UInt64, uncertain UInt8,"
     " began AggregateFunction(min, Int64), ended AggregateFunction(max, Int64), longest "
     "AggregateFunction(max, Int64),"
     " first_sequence AggregateFunction(min, Int64), last_sequence AggregateFunction(max, Int64),"
     " received AggregateFunction(max, Int64), was_closed AggregateFunction(max, UInt8),"
     " described AggregateFunction(max, String))"
     " ENGINE = AggregatingMergeTree PARTITION BY month ORDER BY (device, run, hardware, spell, uncertain)"
     " SETTINGS index_granularity = 1024",
     "cityHash64(device)"},
};

#define SPELLS_OF_BATCHES(condition)                                                                         \
    "SELECT toStartOfMonth(day) AS month, device, run, hardware, " CLICKHOUSE_SPELL_KEY                      \
    " AS spell, uncertain,"                                                                                  \
    " minState(start_ns) AS began, maxState(end_ns) AS ended,"                                               \
    " maxState(if(first = sequence, end_ns - start_ns, opens_ns - start_ns)) AS longest,"                    \
    " minState(if(class = 0, first, toInt64(9223372036854775807))) AS first_sequence,"                       \
    " maxState(if(class = 0, sequence, toInt64(-1))) AS last_sequence, maxState(received_ns) AS received,"   \
    " maxState(closed) AS was_closed, maxState(description) AS described"                                    \
    " FROM #.batches_local WHERE first >= 0" condition                                                       \
    " GROUP BY month, device, run, hardware, spell, uncertain"

static int64_t count_of(struct clickhouse *store, const char *sql)
{
    struct buffer answer = {0};
    struct cursor rows = clickhouse_query(store, &answer, sql);
    int64_t count = row_number(&rows);
    clickhouse_more(store, &rows);
    buffer_free(&answer);
    return count;
}

/* Returns 0 for a server that has no store yet. */
static int64_t check_version(struct clickhouse *store)
{
    int64_t version =
        count_of(store, "SELECT count() FROM system.tables WHERE database = '#' AND name = 'format'")
            ? count_of(store, "SELECT max(version) FROM #.format")
            : 0;
    if (version > FORMAT_VERSION)
        store_fail(&store->base,
                   "the store at %s has format version %lld, and this collector knows up to %d; upgrade it",
                   store->servers[store->current].name, (long long)version, FORMAT_VERSION);
    return version;
}

static bool has_column(struct clickhouse *store, const char *name)
{
    struct buffer answer = {0};
    bool has =
        clickhouse_query(
            store, &answer,
            "SELECT 1 FROM system.columns WHERE database = '#' AND table = 'batches_local' AND name = ?t",
            name)
            .left;
    buffer_free(&answer);
    return has;
}

/* These two take a server from format 1. They may be run again, so a migration that is cut short is finished
 * by the next. */
static void migrate_batches(struct clickhouse *store)
{
    log_info("bringing the store at %s from format 1 to %d", store->servers[store->current].name,
             FORMAT_VERSION);
    clickhouse_query(store, NULL, "DROP TABLE IF EXISTS #.runs_of_batches");
    clickhouse_query(store, NULL, "DROP TABLE IF EXISTS #.batches");
    if (has_column(store, "labels"))
        clickhouse_query(store, NULL, "ALTER TABLE #.batches_local DROP COLUMN labels");
    if (!has_column(store, "coverage"))
        clickhouse_query(
            store, NULL,
            "ALTER TABLE #.batches_local ADD COLUMN hardware String, ADD COLUMN coverage String");
}

static void migrate_runs(struct clickhouse *store)
{
    struct buffer answer = {0};
    struct cursor months =
        clickhouse_query(store, &answer, "SELECT DISTINCT toStartOfMonth(day) FROM #.batches_local");
    while (clickhouse_more(store, &months))
        clickhouse_query(
            store, NULL,
            "INSERT INTO #.spells_local " SPELLS_OF_BATCHES(" AND toStartOfMonth(day) = toDate(?i)"),
            (int64_t)cursor_u16(&months));
    buffer_free(&answer);
    clickhouse_query(store, NULL, "DROP TABLE IF EXISTS #.runs");
    clickhouse_query(store, NULL, "DROP TABLE IF EXISTS #.runs_local");
}

static void create_tables(struct clickhouse *store, int64_t version)
{
    bool can_flush =
        count_of(store, "SELECT count() FROM system.merge_tree_settings WHERE name = 'fsync_after_insert'");
    clickhouse_query(store, NULL, "CREATE DATABASE IF NOT EXISTS #");
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        clickhouse_query(store, NULL, "CREATE TABLE IF NOT EXISTS #.?s_local ?s?s", tables[i].name,
                         tables[i].definition,
                         can_flush ? ", fsync_after_insert = 1, fsync_part_directory = 1" : "");
    if (version)
        migrate_batches(store);
    clickhouse_query(
        store, NULL,
        "CREATE MATERIALIZED VIEW IF NOT EXISTS #.spells_of_batches TO #.spells_local AS " SPELLS_OF_BATCHES(
            ""));
    if (version)
        migrate_runs(store);
    clickhouse_query(
        store, NULL,
        "CREATE TABLE IF NOT EXISTS #.format (version Int64) ENGINE = MergeTree ORDER BY version");
    clickhouse_query(store, NULL, "INSERT INTO #.format VALUES (?i)", (int64_t)FORMAT_VERSION);
}

static void set_up_server(struct clickhouse *store)
{
    int64_t version = check_version(store);
    if (version < FORMAT_VERSION)
        create_tables(store, version);
    for (size_t i = 0; store->clustered && i < COUNT_OF(tables); i++)
        clickhouse_query(store, NULL,
                         "CREATE TABLE IF NOT EXISTS #.?s AS #.?s_local"
                         " ENGINE = Distributed('perfmote', '#', '?s_local', ?s)",
                         tables[i].name, tables[i].name, tables[i].name, tables[i].shard);
}

static void set_up(struct clickhouse *store, enum store_mode mode)
{
    int64_t members = count_of(store, "SELECT count() FROM system.clusters WHERE cluster = 'perfmote'");
    size_t reached = store->current;
    store->clustered = members > 0;
    if (!store->clustered && store->server_count > 1)
        store_fail(&store->base,
                   "the servers have no cluster called perfmote, so each would hold a store of its "
                   "own; add one to their remote_servers, or give one URL");
    int64_t version = check_version(store);
    if (mode != STORE_WRITE && !version)
        store_fail(&store->base, "%s has no store in the database %s; `serve`, `import` and `copy` make one",
                   store->servers[reached].name, store->database);
    bool changes_tables = mode == STORE_WRITE || version < FORMAT_VERSION;
    if ((mode != STORE_READ || changes_tables) && members > (int64_t)store->server_count)
        store_fail(&store->base,
                   "the cluster has %lld servers, and each needs its tables made and its old data "
                   "deleted; give --clickhouse the URL of every one, with commas between them",
                   (long long)members);
    store->pinned = true;
    for (store->current = 0; changes_tables && store->current < store->server_count; store->current++)
        set_up_server(store);
    store->pinned = false;
    store->current = reached;
}

static void close_clickhouse(struct store *base)
{
    struct clickhouse *store = clickhouse_of(base);
    clickhouse_end_write(base, false);
    clickhouse_disconnect(store);

    dictionary_free(&store->sent_words);

    buffer_free(&store->round.chores);
    dictionary_free(&store->round.names);
    buffer_free(&store->round.closing);
    free(store);
}

static void do_nothing(struct store *store)
{
    (void)store;
}

static int64_t no_bytes(struct store *store)
{
    (void)store;
    return -1;
}

static const struct backend backend = {
    .close = close_clickhouse,
    .begin_write = clickhouse_forget_thinned,
    .end_write = clickhouse_end_write,
    .expect = clickhouse_expect,
    .put = clickhouse_put,
    .begin_read = clickhouse_forget_thinned,
    .end_read = do_nothing,
    .boxes = clickhouse_boxes,
    .spells = clickhouse_spells,
    .rows = clickhouse_rows,
    .bodies = clickhouse_bodies,
    .totals = clickhouse_totals,
    .sums = clickhouse_sums,
    .table = clickhouse_table,
    .table_chunks = clickhouse_table_chunks,
    .bytes = no_bytes,
    .erase = clickhouse_erase,
    .tidy = clickhouse_tidy,
};

int clickhouse_open(struct store **opened, const char *urls, enum store_mode mode, struct error *error)
{
    struct clickhouse *store = must_allocate(1, sizeof(*store));
    store->base.backend = &backend;
    store->base.damage_remedy = "Retention may just have taken it, so try again; otherwise restore the "
                                "server's data, or choose a range without it";
    int result = clickhouse_connect(store, urls, error);
    if (result == 0) {
        set_up(store, mode);
        result = store_result(&store->base, error);
    }
    if (result < 0)
        close_clickhouse(&store->base);
    *opened = result < 0 ? NULL : &store->base;
    return result;
}
