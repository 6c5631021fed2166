/* Deletes old data from ClickHouse, a partition at a time and on each server by itself. */

#include <unistd.h>

#include "collector/clickhouse/row.h"
#include "collector/clickhouse/upkeep.h"

#include "common/log.h"

#define TOO_LARGE_TO_DROP "Code: 359"

enum {

    MUTATION_POLLS = 100,
    MUTATION_POLL_US = 100000,
};

/* One failure must not keep the rest from going, so it is put by until the end. */
struct expiry {
    struct clickhouse *store;

    bool failed;
    struct error error;
};

struct partition {
    const char *table;
    struct buffer key;  /* as DROP PARTITION takes it */
    struct buffer rows; /* the condition that its rows meet */
};

/* Returns whether all has gone well since the last call. */
static bool carry_on(struct expiry *expiry)
{
    struct error error;
    if (store_result(&expiry->store->base, &error) == 0)
        return true;
    if (!expiry->failed)
        expiry->error = error;
    expiry->failed = true;
    return false;
}

static bool has_rows(struct clickhouse *store, const char *from, const char *table)
{
    struct buffer sql = {0};
    struct buffer answer = {0};
    clickhouse_print(store, &sql, from, table);
    bool has = clickhouse_query(store, &answer, "SELECT 1 FROM ?s LIMIT 1", buffer_text(&sql)).left;
    buffer_free(&sql);
    buffer_free(&answer);
    return has;
}

bool clickhouse_is_mutating(struct clickhouse *store, const char *table)
{
    return has_rows(store, "system.mutations WHERE database = '#' AND table = '?s_local' AND is_done = 0",
                    table);
}

/* Returns false if the server refuses because of its size. A current one takes a limit with the statement. */
static bool try_drop(struct clickhouse *store, struct partition *partition)
{
    bool takes_limit = has_rows(store, "system.settings WHERE name = 'max_partition_size_to_drop'", NULL);
    clickhouse_query(store, NULL, "ALTER TABLE #.?s_local DROP PARTITION ?s?s", partition->table,
                     buffer_text(&partition->key),
                     takes_limit ? " SETTINGS max_partition_size_to_drop = 0" : "");
    if (!store->base.failed || !strstr(store->base.error.text, TOO_LARGE_TO_DROP))
        return true;
    store->base.failed = false;
    return false;
}

/* An older server has to empty a large partition first, which it does in the background. Returns false if
 * that is still going on. */
static bool drop(struct clickhouse *store, struct partition *partition)
{
    if (try_drop(store, partition))
        return true;
    if (clickhouse_is_mutating(store, partition->table))
        return false;
    log_info("%s will not drop a partition of %s that is so large, and is emptying it instead",
             store->servers[store->current].name, partition->table);
    clickhouse_query(store, NULL, "ALTER TABLE #.?s_local DELETE WHERE ?s", partition->table,
                     buffer_text(&partition->rows));
    for (int polls = 0; polls < MUTATION_POLLS && clickhouse_is_mutating(store, partition->table); polls++)
        usleep(MUTATION_POLL_US);
    /* The parts that were replaced still count towards its size for some minutes. They hold no rows. */
    return try_drop(store, partition) || !clickhouse_is_mutating(store, partition->table);
}

static void free_partition(struct partition *partition)
{
    buffer_free(&partition->key);
    buffer_free(&partition->rows);
}

/* Returns whether it has gone. */
static bool drop_rows(struct clickhouse *store, int64_t audit, int64_t odd, int64_t day)
{
    struct partition partition = {.table = odd == ODD_OF_HOURS ? "hours" : "batches"};
    clickhouse_print(store, &partition.key, "(?i, ?i, toDate(?i))", audit, odd, day);
    clickhouse_print(store, &partition.rows, "audit = ?i AND odd = ?i AND day = toDate(?i)", audit, odd, day);
    bool gone = drop(store, &partition);
    free_partition(&partition);
    return gone && !store->base.failed;
}

/* Returns whether all that are old have gone. A batch may be in a roll-up too, and then counts once. */
static bool expire_rows(struct expiry *expiry, int64_t day, int64_t audit_day, int64_t counts[2])
{
    struct clickhouse *store = expiry->store;
    struct buffer answer = {0};
    struct buffer goes = {0};
    struct cursor rows = clickhouse_query(store, &answer,
                                          "SELECT audit, day, groupArray(odd), sumIf(held, odd = 1) + "
                                          "greatest(sumIf(held, odd = 0), sumIf(held, odd = 2))"
                                          " FROM (SELECT audit, odd, day, sumIf(sequence - first + 1, first "
                                          ">= 0 AND class < 2) AS held FROM " CLICKHOUSE_ALL_ROWS
                                          "  WHERE (audit = 0 AND day < toDate(?i)) OR day < toDate(?i) "
                                          "GROUP BY audit, odd, day) GROUP BY audit, day ORDER BY day",
                                          day, audit_day);
    bool all_gone = true;
    while (clickhouse_more(store, &rows)) {
        int64_t audit = cursor_u8(&rows) != 0;
        int64_t its_day = cursor_u16(&rows);
        WireBytes odds = row_bytes(&rows);
        int64_t batches = row_number(&rows);
        goes.size = 0;
        clickhouse_print(store, &goes, "audit = ?i AND day = toDate(?i)", audit, its_day);
        clickhouse_leave_marks(store, buffer_text(&goes));
        bool gone = !rows.failed;
        for (size_t i = 0; i < odds.len; i++)
            gone &= drop_rows(store, audit, odds.data[i], its_day);
        gone &= carry_on(expiry);
        counts[audit] += gone ? batches : 0;
        all_gone &= gone;
    }
    buffer_free(&answer);
    buffer_free(&goes);
    return carry_on(expiry) && all_gone;
}

static void drop_day(struct clickhouse *store, const char *table, const char *column, int64_t day)
{
    struct partition partition = {.table = table};
    clickhouse_print(store, &partition.key, "tuple(toDate(?i))", day);
    clickhouse_print(store, &partition.rows, "?s = toDate(?i)", column, day);
    drop(store, &partition);
    free_partition(&partition);
}

static void drop_before(struct expiry *expiry, const char *table, const char *column, int64_t day)
{
    struct clickhouse *store = expiry->store;
    struct buffer answer = {0};
    struct cursor rows =
        clickhouse_query(store, &answer, "SELECT DISTINCT ?s FROM #.?s_local WHERE ?s < toDate(?i)", column,
                         table, column, day);
    while (clickhouse_more(store, &rows)) {
        drop_day(store, table, column, cursor_u16(&rows));
        carry_on(expiry);
    }
    buffer_free(&answer);
    carry_on(expiry);
}

/* Words go last, since a batch on any server may refer to them. */
bool clickhouse_expire(struct clickhouse *store, int64_t day, int64_t audit_day, int64_t counts[2])
{
    struct expiry expiry = {.store = store};
    bool all_gone = true;
    FOR_EACH_SERVER(store)
    all_gone &= expire_rows(&expiry, day, audit_day, counts);
    FOR_EACH_SERVER(store)
    {
        drop_before(&expiry, "words", "day", all_gone ? day : 0);
        drop_before(&expiry, "spells", "month", all_gone ? GREATER(audit_day - 31, 0) : 0);
    }
    if (expiry.failed)
        store_fail(&store->base, "%s", expiry.error.text);
    return all_gone;
}

bool clickhouse_drop_detail(struct clickhouse *store, int64_t day)
{
    bool all_gone = true;
    FOR_EACH_SERVER(store)
    all_gone &= drop_rows(store, 0, 0, day);
    FOR_EACH_SERVER(store)
    if (all_gone)
        drop_day(store, "words", "day", day);
    return all_gone;
}
