/* Deletes old data from ClickHouse, on each server by itself. */
#include "collector/clickhouse/client.h"

/* Leaves a mark for each sequence in a partition, as SQLite's store does, so that nothing shows
 * as missing. */
static void drop_batches(struct clickhouse *store, int64_t audit, int64_t odd, int64_t day)
{
    clickhouse_query(
        store, NULL,
        "INSERT INTO #.batches_local (audit, odd, day, device, run, class, sequence, first,"
        " checksum, version, body) SELECT toUInt8(?i), toUInt8(1), today(), device, run, class,"
        " max(sequence), toInt64(-1), argMax(checksum, sequence), toUInt64(?u),"
        " argMax(if(class = 0, body, ''), sequence)"
        " FROM #.batches_local WHERE audit = ?i AND odd = ?i AND day = toDate(?i)"
        " AND (device, run) IN (SELECT device, run FROM #.runs_local) GROUP BY device, run, class",
        audit, UINT64_MAX, audit, odd, day);
    clickhouse_query(store, NULL, "ALTER TABLE #.batches_local DROP PARTITION (?i, ?i, toDate(?i))", audit,
                     odd, day);
}

static void expire_batches(struct clickhouse *store, int64_t day, int64_t audit_day,
                           struct store_tidied *tidied)
{
    struct buffer answer = {0};
    struct cursor rows =
        clickhouse_query(store, &answer,
                         "SELECT audit, odd, toUInt16(day), sumIf(sequence - first + 1, first >= 0)"
                         " FROM #.batches_local WHERE (audit = 0 AND day < toDate(?i)) OR day < toDate(?i)"
                         " GROUP BY audit, odd, day ORDER BY day",
                         day, audit_day);
    while (clickhouse_more(store, &rows)) {
        uint8_t audit = cursor_u8(&rows);
        uint8_t odd = cursor_u8(&rows);
        drop_batches(store, audit, odd, cursor_u16(&rows));
        tidied->expired += row_number(&rows);
    }
    buffer_free(&answer);
}

static void drop_before(struct clickhouse *store, const char *table, const char *column, int64_t day)
{
    struct buffer answer = {0};
    struct cursor rows =
        clickhouse_query(store, &answer, "SELECT DISTINCT ?s FROM #.?s_local WHERE ?s < toDate(?i)", column,
                         table, column, day);
    while (clickhouse_more(store, &rows))
        clickhouse_query(store, NULL, "ALTER TABLE #.?s_local DROP PARTITION tuple(toDate(?i))", table,
                         (int64_t)cursor_u16(&rows));
    buffer_free(&answer);
}

/* Data goes a day at a time. Words go last, since a batch on any server may refer to them. */
bool clickhouse_tidy(struct store *base, const struct store_policy *policy, int64_t now_ns,
                     struct store_tidied *tidied)
{
    struct clickhouse *store = clickhouse_of(base);
    if (!policy->retention_ns || now_ns - store->tidied_ns < policy->settle_ns)
        return false;
    int64_t day = clickhouse_day(now_ns - policy->retention_ns);
    int64_t audit_day = clickhouse_day(now_ns - policy->audit_retention_ns);
    store->tidied_ns = now_ns;
    store->pinned = true;
    for (store->current = 0; store->current < store->server_count; store->current++)
        expire_batches(store, day, audit_day, tidied);
    for (store->current = 0; store->current < store->server_count; store->current++) {
        drop_before(store, "words", "day", day);
        drop_before(store, "runs", "month", GREATER(audit_day - 31, 0));
    }
    store->current = 0;
    return false;
}
