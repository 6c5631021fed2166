#include "collector/sqlite/chores.h"

#include "collector/sqlite/marks.h"
#include "collector/sqlite/pages.h"
#include "collector/sqlite/reserve.h"
#include "collector/sqlite/turns.h"
#include "collector/store/retention.h"

enum {
    ROWS_AT_ONCE = 2000,
    PAGES_OF_A_ROW = 8, /* that deleting it may change */
    ROWS_OF_A_MARK = 4,
    ROWS_OF_A_TABLE = 32,
    ROWS_OF_A_RUN = 8,
    ROWS_OF_A_CUT = 32, /* which moves 8 pages */
};

/* Fewer when the disk has little room for the log. */
static int64_t rows_at_once(const struct database *store)
{
    int64_t rows = reserve_room_bytes(store) / DATABASE_PAGE_BYTES / PAGES_OF_A_ROW;
    return LESSER(GREATER(rows, 1), ROWS_AT_ONCE);
}

bool tidying_is_over_cap(const struct tidying *tidying)
{
    uint64_t max_bytes = tidying->policy->max_bytes;
    return max_bytes && (uint64_t)database_bytes(&tidying->store->base) > max_bytes;
}

bool chore_work(const struct tidying *tidying, chore *work, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    int64_t rows = 0;
    int64_t done = 0;
    database_begin_deleting(store);
    for (int64_t most = rows_at_once(store), cost = 1; cost && rows < most; rows += cost)
        cost = !tidying->for_cap || tidying_is_over_cap(tidying) ? work(tidying, before_ns, &done) : 0;
    database_end_write(&store->base, true);
    if (count && !store->base.failed)
        *count += done;
    return rows > 0;
}

struct detailed {
    int64_t run;
    int64_t parent;
    int64_t level;
    int64_t first;
    int64_t sequence;
};

#define DETAILED "SELECT run, parent, level, first, sequence FROM nodes"

static bool find_detailed(struct database *store, sqlite3_stmt *row, struct detailed *node)
{
    if (!database_row(store, row))
        return false;
    *node = (struct detailed){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                              sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                              sqlite3_column_int64(row, 4)};
    sqlite3_reset(row);
    return true;
}

/* Thins the first that the statement finds. An hour loses the batches of its 5-minute sums first, which keeps
 * each step small. */
static int64_t thin(struct database *store, sqlite3_stmt *candidates)
{
    struct detailed node;
    if (!find_detailed(store, candidates, &node))
        return 0;
    find_detailed(store,
                  database_query(store,
                                 DETAILED
                                 " WHERE run = ? AND class = 0 AND parent = ? AND sequence BETWEEN ? AND ?"
                                 " AND +detail_ns IS NOT NULL LIMIT 1",
                                 "iiii", node.run, node.level, node.first, node.sequence),
                  &node);
    int64_t rows =
        DATABASE_CHANGE(store,
                        "UPDATE nodes SET detail_ns = NULL WHERE run = ? AND class = 0 AND parent = ?"
                        " AND sequence = ?",
                        "iii", node.run, node.parent, node.sequence);
    return rows + DATABASE_CHANGE(store,
                                  "DELETE FROM nodes WHERE run = ? AND class = 0 AND parent = ?"
                                  " AND sequence BETWEEN ? AND ?",
                                  "iiii", node.run, node.level, node.first, node.sequence);
}

int64_t chore_thin(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    int64_t rows =
        thin(store, database_query(store, DETAILED " WHERE detail_ns <= ? ORDER BY detail_ns LIMIT 1", "i",
                                   before_ns));
    *count += rows > 0;
    return rows;
}

/* A day with all its detail is more than a full disk may have room to delete in one write. */
static int64_t thin_within(const struct forest *forest, const struct node *root)
{
    return thin(forest->store,
                database_query(forest->store,
                               DETAILED " WHERE run = ? AND class = 0 AND parent IN (0, 3, 4)"
                                        " AND sequence BETWEEN ? AND ? AND +detail_ns IS NOT NULL LIMIT 1",
                               "iii", forest->run, root->stretch.first, root->stretch.sequence));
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
    forest->run = sqlite3_column_int64(row, sqlite3_column_count(row) - 1);
    sqlite3_reset(row);
    return true;
}

int64_t tidying_oldest_ns(const struct tidying *tidying, enum batch_class class)
{
    struct node root;
    bool found = oldest_root(&(struct forest){.store = tidying->store, .class = class}, &root);
    return found ? root.stretch.dated_ns : INT64_MAX;
}

static int64_t expire_class(struct database *store, enum batch_class class, int64_t before_ns, int64_t *count)
{
    struct forest forest = {.store = store, .class = class};
    struct node root;
    if (!oldest_root(&forest, &root) || root.stretch.dated_ns >= before_ns)
        return 0;
    int64_t rows = root.level && rows_at_once(store) < ROWS_AT_ONCE ? thin_within(&forest, &root) : 0;
    if (rows)
        return rows;
    *count += root.stretch.sequence - root.stretch.first + 1;
    rows = forest_expire(&forest, &root);
    return rows ? rows + ROWS_OF_A_MARK : 0;
}

int64_t chore_expire_measurements(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    return expire_class(tidying->store, BATCH_MEASUREMENTS, before_ns, count);
}

int64_t chore_expire_symbol_batches(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    return expire_class(tidying->store, BATCH_SYMBOLS, before_ns, count);
}

/* Events, and the batches of tables that came before them. */
int64_t chore_expire_audit(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    int64_t uncounted = 0;
    int64_t events_ns = LESSER(before_ns, tidying_oldest_ns(tidying, BATCH_EVENTS));
    int64_t rows = expire_class(store, BATCH_SYMBOLS, events_ns, &uncounted) +
                   expire_class(store, BATCH_PROGRAMS, events_ns, &uncounted);
    return rows ? rows : expire_class(store, BATCH_EVENTS, before_ns, count);
}

int64_t chore_drop_unfinished_tables(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    int64_t tables = DATABASE_CHANGE(tidying->store,
                                     "DELETE FROM tables WHERE id IN (SELECT id FROM tables INDEXED BY"
                                     " unfinished_tables WHERE NOT whole AND stored_ns < ? LIMIT ?)",
                                     "ii", before_ns, rows_at_once(tidying->store) / ROWS_OF_A_TABLE + 1);
    *count += tables;
    return tables ? ROWS_AT_ONCE : 0;
}

/* No measurement that is left has an earlier date. A roll-up has that of its last batch, and its first is
 * from the same day: by their ends, unless their time is uncertain. */
static int64_t earliest_measured_ns(const struct tidying *tidying)
{
    int64_t oldest_ns = tidying_oldest_ns(tidying, BATCH_MEASUREMENTS);
    if (oldest_ns == INT64_MAX)
        return oldest_ns;
    int64_t day_ns = time_floor(oldest_ns, STORE_DAY_NS);
    if (!DATABASE_RUN(tidying->store, "SELECT 1 FROM uses WHERE class = 0 AND dated_ns BETWEEN ? AND ?", "ii",
                      day_ns, oldest_ns))
        return day_ns; /* which is as good, and saves reading that day's roots */
    return DATABASE_RUN(tidying->store,
                        "SELECT min(iif(level = 0, dated_ns, iif(dated_ns = end_ns, opens_ns, ?1)))"
                        " FROM nodes INDEXED BY roots_by_age"
                        " WHERE class = 0 AND parent = 0 AND first >= 0 AND dated_ns < ?2",
                        "ii", day_ns, day_ns + STORE_DAY_NS);
}

#define USE_IS_LIVE "uses.dated_ns >= iif(uses.class = 0, ?1, ?2)"

/* A table stays for as long as any sample or event that is left may refer to it. One that nothing has
 * referred to yet goes only if it is from before the time. */
int64_t chore_drop_unused_tables(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    int64_t measured_ns = time_floor(earliest_measured_ns(tidying), USE_UNIT_NS);
    int64_t events_ns = time_floor(tidying_oldest_ns(tidying, BATCH_EVENTS), USE_UNIT_NS);
    int64_t most = rows_at_once(store);
    int64_t tables = DATABASE_CHANGE(store,
                                     "DELETE FROM tables WHERE id IN (SELECT id FROM tables WHERE whole AND"
                                     " (SELECT coalesce(NOT max(" USE_IS_LIVE
                                     "), tables.dated_ns < ?3) FROM uses WHERE key = use_key)"
                                     " LIMIT ?4)",
                                     "iiii", measured_ns, events_ns, before_ns, most / ROWS_OF_A_TABLE + 1);
    *count += tables;
    int64_t uses = tables
                       ? 0
                       : DATABASE_CHANGE(store,
                                         "DELETE FROM uses WHERE (key, class) IN"
                                         " (SELECT key, class FROM uses WHERE NOT " USE_IS_LIVE " LIMIT ?3)",
                                         "iii", measured_ns, events_ns, most);
    return tables || uses ? ROWS_AT_ONCE : 0;
}

int64_t chore_drop_empty_runs(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    struct database *store = tidying->store;
    struct buffer runs = {0};
    sqlite3_stmt *rows = database_query(
        store,
        "SELECT id FROM runs WHERE received_ns < ?1 AND NOT EXISTS"
        " (SELECT 1 FROM nodes WHERE run = runs.id AND (first >= 0 OR dated_ns >= ?1)) LIMIT ?2",
        "ii", before_ns, rows_at_once(store) / ROWS_OF_A_RUN + 1);
    while (database_row(store, rows))
        *BUFFER_PUSH(&runs, int64_t) = sqlite3_column_int64(rows, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&runs, int64_t); i++) {
        int64_t run = BUFFER_ITEMS(&runs, int64_t)[i];
        DATABASE_RUN(store, "DELETE FROM nodes WHERE run = ?", "i", run);
        DATABASE_RUN(store, "DELETE FROM spells WHERE run = ?", "i", run);
        DATABASE_RUN(store, "DELETE FROM tables WHERE run = ? AND NOT whole", "i", run);
        *count += DATABASE_CHANGE(store, "DELETE FROM runs WHERE id = ?", "i", run);
    }
    int64_t cost = runs.size ? ROWS_AT_ONCE : 0;
    buffer_free(&runs);
    return cost;
}

/* Free pages are used again, so the file is cut only if it passes the cap, a quarter of it is free, or the
 * disk is full. */
static bool is_to_be_cut(const struct tidying *tidying)
{
    return DATABASE_RUN(
        tidying->store,
        "SELECT freelist_count AND auto_vacuum AND"
        " (freelist_count * 4 > page_count OR (?1 AND page_count * page_size > ?1) OR ?2)"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size, pragma_auto_vacuum",
        "ii", (int64_t)tidying->policy->max_bytes, (int64_t)reserve_is_needed(tidying->store));
}

static int64_t cut(const struct tidying *tidying, int64_t before_ns, int64_t *count)
{
    (void)before_ns;
    if (!DATABASE_RUN(tidying->store, "PRAGMA freelist_count", ""))
        return 0;
    DATABASE_CHANGE(tidying->store, "PRAGMA incremental_vacuum(8)", "");
    ++*count;
    return ROWS_OF_A_CUT;
}

bool chore_shrink(const struct tidying *tidying)
{
    return is_to_be_cut(tidying) && chore_work(tidying, cut, INT64_MAX, NULL);
}
