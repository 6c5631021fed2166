/* Keeps a store within its retention and its cap, in writes that are short enough for ingest to wait for. */
#include "collector/sqlite/nodes.h"
#include "collector/sqlite/turns.h"

#define SWEEP_EVERY_NS (60 * NS_PER_S)
/* A BPF program's table may come this long before the event that refers to it. */
#define TABLE_LEAD_NS (3600 * NS_PER_S)

enum {
    ROWS_AT_ONCE = 2000,
    TABLES_AT_ONCE = 64,
};

struct tidying {
    struct database *store;
    const struct store_policy *policy;
    int64_t now_ns;
    struct store_tidied *tidied;
};

static bool is_over(const struct tidying *tidying, uint64_t margin_bytes)
{
    uint64_t max_bytes = tidying->policy->max_bytes;
    return max_bytes && (uint64_t)database_bytes(&tidying->store->base) > max_bytes + margin_bytes;
}

/* A chore does its oldest piece of work from before a time, and returns what that cost in rows, or 0. */
typedef int64_t chore(const struct tidying *tidying, int64_t before_ns, int64_t *count);

/* Returns whether it found work. With no time, it works for the cap. */
static bool work_at(const struct tidying *tidying, chore *work, int64_t before_ns, int64_t *count)
{
    int64_t rows = 0;
    int64_t done = 0;
    database_begin_deleting(tidying->store);
    for (int64_t cost = 1; cost && rows < ROWS_AT_ONCE && (before_ns != INT64_MAX || is_over(tidying, 0));
         rows += cost)
        cost = work(tidying, before_ns, &done);
    database_end_write(&tidying->store->base, true);
    *count += tidying->store->base.failed ? 0 : done;
    return rows > 0;
}

static int64_t thin(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    sqlite3_stmt *row = database_query(
        store,
        "SELECT " NODE_COLUMNS ", run, parent FROM nodes WHERE detail_ns <= ? ORDER BY detail_ns LIMIT 1",
        "i", before_ns);
    if (!database_row(store, row))
        return 0;
    struct node node = node_read(row);
    int64_t run = sqlite3_column_int64(row, 15);
    int64_t parent = sqlite3_column_int64(row, 16);
    sqlite3_reset(row);
    ++*count;
    return DATABASE_CHANGE(store,
                           "UPDATE nodes SET detail_ns = NULL WHERE run = ? AND class = 0 AND parent = ?"
                           " AND sequence = ?",
                           "iii", run, parent, node.stretch.sequence) +
           DATABASE_CHANGE(store,
                           "DELETE FROM nodes WHERE run = ? AND class = 0 AND parent IN (1, ?)"
                           " AND sequence BETWEEN ? AND ?",
                           "iiii", run, (int64_t)node.level, node.stretch.first, node.stretch.sequence);
}

static bool oldest_root(struct forest *forest, struct node *root)
{
    sqlite3_stmt *row =
        database_query(forest->store,
                       "SELECT " NODE_COLUMNS ", run FROM nodes INDEXED BY roots_by_age"
                       " WHERE class = ? AND parent = 0 AND first >= 0 ORDER BY dated_ns LIMIT 1",
                       "i", forest->class);
    if (!database_row(forest->store, row))
        return false;
    *root = node_read(row);
    forest->run = sqlite3_column_int64(row, 15);
    sqlite3_reset(row);
    return true;
}

/* INT64_MAX if the class has nothing. */
static int64_t oldest_date(struct database *store, enum batch_class class)
{
    struct node root;
    return oldest_root(&(struct forest){.store = store, .class = class}, &root) ? root.stretch.dated_ns
                                                                                : INT64_MAX;
}

/* Deletes a root and all before it in its sequence. A mark takes their place, so that they neither show as
 * missing nor are stored again; it has the totals that the batches after it are reckoned from. */
static int64_t expire(const struct forest *forest, const struct node *root, int64_t *count)
{
    struct database *store = forest->store;
    struct buffer totals = {0};
    sqlite3_stmt *row = forest->class == BATCH_MEASUREMENTS ? node_body(store, root) : NULL;
    if (row) { /* if it is damaged, it goes all the same */
        WireBytes body = database_blob(row, 0);
        if (rollup_totals(store->rollup, body.data, body.len, &totals, &(struct error){{0}}) < 0)
            totals.size = 0;
    }
    sqlite3_reset(row);
    *count += DATABASE_RUN(store,
                           "SELECT sum(sequence - first + 1) FROM nodes WHERE run = ? AND class = ?"
                           " AND parent = 0 AND sequence <= ? AND first >= 0",
                           "iii", forest->run, forest->class, root->stretch.sequence);
    int64_t rows = DATABASE_CHANGE(
        store,
        "DELETE FROM nodes WHERE run = ? AND class = ? AND parent IN (0, 1, 2, 3, 4) AND sequence <= ?",
        "iii", forest->run, forest->class, root->stretch.sequence);
    struct node mark = {.stretch = root->stretch};
    mark.stretch.first = -1;
    mark.stretch.items = mark.stretch.bytes = 0;
    node_insert(forest, &mark, wire_bytes(totals.bytes, totals.size));
    buffer_free(&totals);
    return rows ? rows + 4 : 0;
}

static int64_t expire_class(struct database *store, enum batch_class class, int64_t before_ns, int64_t *count)
{
    struct forest forest = {.store = store, .class = class};
    struct node root;
    return oldest_root(&forest, &root) && root.stretch.dated_ns < before_ns ? expire(&forest, &root, count)
                                                                            : 0;
}

static int64_t expire_measurements(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    return expire_class(tidying->store, BATCH_MEASUREMENTS, before_ns, count);
}

/* Events, and the nodes of tables' chunks. Events outlast the measurements whose totals count them. */
static int64_t expire_audit(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    int64_t measured_ns = oldest_date(store, BATCH_MEASUREMENTS);
    if (measured_ns != INT64_MAX)
        before_ns = LESSER(before_ns, time_floor(measured_ns, STORE_DAY_NS) - level_ns[LEVEL_KEPT]);
    int64_t uncounted = 0;
    int64_t events_ns = LESSER(before_ns, oldest_date(store, BATCH_EVENTS));
    int64_t rows = expire_class(store, BATCH_SYMBOLS, events_ns, &uncounted) +
                   expire_class(store, BATCH_PROGRAMS, events_ns, &uncounted);
    return rows ? rows : expire_class(store, BATCH_EVENTS, before_ns, count);
}

static int64_t drop_unfinished_tables(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    int64_t tables = DATABASE_CHANGE(tidying->store,
                                     "DELETE FROM tables WHERE id IN (SELECT id FROM tables INDEXED BY"
                                     " unfinished_tables WHERE NOT whole AND stored_ns < ? LIMIT ?)",
                                     "ii", before_ns, (int64_t)TABLES_AT_ONCE);
    *count += tables;
    return tables ? ROWS_AT_ONCE : 0;
}

/* A table stays for as long as any sample or event that is left may refer to it. */
static int64_t drop_unused_tables(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    for (enum batch_class class = BATCH_MEASUREMENTS; class <= BATCH_EVENTS; class ++)
        DATABASE_RUN(store, "DELETE FROM uses WHERE class = ? AND dated_ns < ?", "ii", (int64_t) class,
                     time_floor(oldest_date(store, class), use_unit_ns(class)));
    int64_t tables =
        DATABASE_CHANGE(store,
                        "DELETE FROM tables WHERE id IN (SELECT id FROM tables WHERE whole AND dated_ns < ?"
                        " AND NOT EXISTS (SELECT 1 FROM uses WHERE key = use_key) LIMIT ?)",
                        "ii", before_ns, (int64_t)TABLES_AT_ONCE);
    *count += tables;
    return tables ? ROWS_AT_ONCE : 0;
}

static int64_t drop_empty_runs(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    struct buffer runs = {0};
    sqlite3_stmt *rows =
        database_query(store,
                       "SELECT id FROM runs WHERE max(last_ns, received_ns) < ? AND NOT EXISTS"
                       " (SELECT 1 FROM nodes WHERE run = runs.id AND first >= 0) LIMIT ?",
                       "ii", before_ns, (int64_t)ROWS_AT_ONCE);
    while (database_row(store, rows))
        *BUFFER_PUSH(&runs, int64_t) = sqlite3_column_int64(rows, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&runs, int64_t); i++) {
        int64_t run = BUFFER_ITEMS(&runs, int64_t)[i];
        DATABASE_RUN(store, "DELETE FROM nodes WHERE run = ?", "i", run);
        DATABASE_RUN(store, "DELETE FROM run_events WHERE run = ?", "i", run);
        DATABASE_RUN(store, "DELETE FROM tables WHERE run = ? AND NOT whole", "i", run);
        *count += DATABASE_CHANGE(store, "DELETE FROM runs WHERE id = ?", "i", run);
    }
    int64_t cost = runs.size ? ROWS_AT_ONCE : 0;
    buffer_free(&runs);
    return cost;
}

/* These read whole tables of the database, so they are done seldom, and sooner only if there is no other
 * work. */
static bool sweep(const struct tidying *tidying, bool busy)
{
    const struct store_policy *policy = tidying->policy;
    int64_t now_ns = tidying->now_ns;
    int64_t runs = 0;
    if (now_ns - tidying->store->swept_ns < LESSER(busy ? INT64_MAX : policy->settle_ns, SWEEP_EVERY_NS))
        return false;
    bool more = work_at(tidying, drop_unfinished_tables,
                        now_ns - GREATER(policy->detail_ns, policy->settle_ns), &tidying->tidied->tables);
    if (policy->retention_ns || policy->max_bytes) {
        more |= work_at(tidying, drop_unused_tables, now_ns - TABLE_LEAD_NS, &tidying->tidied->tables);
        more |=
            work_at(tidying, drop_empty_runs,
                    now_ns - (policy->audit_retention_ns ? policy->audit_retention_ns : STORE_DAY_NS), &runs);
    }
    if (!more)
        tidying->store->swept_ns = now_ns;
    return more;
}

/* What is least missed goes first. */
static bool make_room(const struct tidying *tidying)
{
    struct store_tidied *tidied = tidying->tidied;
    int64_t runs = 0;
    return work_at(tidying, thin, INT64_MAX, &tidied->thinned) ||
           work_at(tidying, expire_measurements, INT64_MAX, &tidied->evicted) ||
           work_at(tidying, drop_unfinished_tables, INT64_MAX, &tidied->tables) ||
           work_at(tidying, drop_unused_tables, INT64_MAX, &tidied->tables) ||
           work_at(tidying, drop_empty_runs, INT64_MAX, &runs) ||
           work_at(tidying, expire_audit, INT64_MAX, &tidied->audit_evicted);
}

/* Free pages are used again, so the file is cut only if it passes the cap or a quarter of it is free. */
static bool shrink(const struct tidying *tidying)
{
    struct database *store = tidying->store;
    if (!DATABASE_RUN(store,
                      "SELECT freelist_count AND auto_vacuum AND"
                      " (freelist_count * 4 > page_count OR (?1 AND page_count * page_size > ?1))"
                      " FROM pragma_page_count, pragma_freelist_count, pragma_page_size, pragma_auto_vacuum",
                      "i", (int64_t)tidying->policy->max_bytes))
        return false;
    database_begin_deleting(store);
    DATABASE_CHANGE(store, "PRAGMA incremental_vacuum(512)", "");
    database_end_write(&store->base, true);
    return true;
}

/* Looks before it takes the writers' turn. */
static bool follow_retention(const struct tidying *tidying)
{
    const struct store_policy *policy = tidying->policy;
    struct database *store = tidying->store;
    int64_t now_ns = tidying->now_ns;
    bool more = false;
    if (policy->retention_ns && oldest_date(store, BATCH_MEASUREMENTS) < now_ns - policy->retention_ns)
        more |=
            work_at(tidying, expire_measurements, now_ns - policy->retention_ns, &tidying->tidied->expired);
    if (DATABASE_RUN(store, "SELECT 1 FROM nodes WHERE detail_ns <= ?", "i", now_ns - policy->detail_ns))
        more |= work_at(tidying, thin, now_ns - policy->detail_ns, &tidying->tidied->thinned);
    for (enum batch_class class = BATCH_EVENTS; policy->audit_retention_ns && class < BATCH_CLASSES; class ++)
        if (oldest_date(store, class) < now_ns - policy->audit_retention_ns)
            return work_at(tidying, expire_audit, now_ns - policy->audit_retention_ns,
                           &tidying->tidied->expired) ||
                   more;
    return more;
}

bool database_tidy(struct store *base, const struct store_policy *policy, int64_t now_ns,
                   struct store_tidied *tidied)
{
    struct database *store = database_of(base);
    const struct tidying tidying = {store, policy, now_ns, tidied};
    if (!store->rollup)
        rollup_init(store->rollup = must_allocate(1, sizeof(*store->rollup)));
    bool more = follow_retention(&tidying);
    /* Rolling up makes room at no loss of samples, but must not keep a busy store over its cap. */
    bool rolling = !is_over(&tidying, policy->max_bytes / 8) && database_roll(store, policy, now_ns, tidied);
    more |= sweep(&tidying, more || rolling);
    if (!rolling && is_over(&tidying, 0))
        more |= make_room(&tidying);
    return shrink(&tidying) || more || rolling;
}
