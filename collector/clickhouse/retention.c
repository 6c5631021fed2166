/* Deletes old data from ClickHouse, a partition at a time and on each server by itself. */
#include "collector/store/retention.h"

#include <unistd.h>

#include "collector/clickhouse/client.h"
#include "common/clock.h"
#include "common/log.h"

#define TOO_LARGE_TO_DROP "Code: 359"

enum {
    ROWS_IN_A_SLICE = 5000000, /* whose numbers the server holds at once, while it makes marks */
    MUTATION_POLLS = 100,
    MUTATION_POLL_US = 100000,
};

/* One failure must not keep the rest from going, so it is put by until the end. */
struct expiry {
    struct clickhouse *store;
    int64_t today;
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

/* The stretches of each sequence that will hold no batch once the partition has gone. Those of a sequence's
 * rows that go, or are marks, belong together if as many rows that stay come before them. */
static void print_stretches(struct clickhouse *store, struct buffer *sql, const char *goes, const char *slice)
{
    clickhouse_print(
        store, sql,
        "SELECT device, run, class, max(entry.1) AS sequence, min(entry.3) AS lowest,"
        " min(entry.4) AS items_before, min(entry.5) AS earliest_ns FROM ("
        "  SELECT device, run, class, arraySort(groupArray((sequence, toUInt8(first >= 0 AND NOT (?s)),"
        "   if(first < 0, -1 - first, first), if(first IN (-1, 0), toInt64(0), items_total - items), "
        "start_ns)))"
        "   AS entries, arrayCumSum(arrayMap(each -> each.2, entries)) AS staying"
        "  FROM (SELECT audit, odd, day, device, run, class, sequence, first, items, items_total, start_ns, "
        "description"
        "   FROM #.batches_local WHERE ?s) AS all_rows ALL INNER JOIN ("
        "   SELECT device, run, class, max(sequence) AS highest FROM #.batches_local WHERE ?s AND ?s"
        "   AND (device, run) IN (SELECT device, run FROM #.spells_local) GROUP BY device, run, class) AS "
        "going"
        "  USING (device, run, class) WHERE sequence <= highest GROUP BY device, run, class)"
        " ARRAY JOIN entries AS entry, staying AS stayed WHERE entry.2 = 0"
        " GROUP BY device, run, class, stayed",
        goes, slice, goes, slice);
}

/* A mark has the key and the totals of its last batch. Of two with one key, the longer counts. Marks are of
 * today, and are made anew when that day goes, for as long as their run is known. */
static void leave_marks(const struct expiry *expiry, const char *goes, int64_t audit, const char *slice)
{
    struct buffer stretches = {0};
    print_stretches(expiry->store, &stretches, goes, slice);
    clickhouse_query(
        expiry->store, NULL,
        "INSERT INTO #.batches_local (audit, odd, day, device, run, class, sequence, first, checksum,"
        " start_ns, end_ns, uncertain, items, items_total, version, body)"
        " SELECT toUInt8(?i), toUInt8(1), toDate(?i), device, run, class, sequence, toInt64(-1 - lowest),"
        " checksum, earliest_ns, end_ns, uncertain, toInt64(items_total - items_before), items_total,"
        " bitNot(toUInt64(lowest)), if(class = 0, body, '')"
        " FROM (SELECT device, run, class, sequence, checksum, end_ns, uncertain, items_total, body"
        "  FROM #.batches_local WHERE ((?s) OR (odd = 1 AND first < 0)) AND ?s) AS last_rows"
        " ALL INNER JOIN (?s) AS stretches USING (device, run, class, sequence) LIMIT 1 BY device, run, "
        "class, sequence",
        audit, expiry->today, goes, slice, buffer_text(&stretches));
    buffer_free(&stretches);
}

/* For some devices at a time, whose rows lie together in the table. */
static void leave_all_marks(const struct expiry *expiry, const char *goes, int64_t audit)
{
    struct clickhouse *store = expiry->store;
    struct buffer answer = {0};
    struct buffer slice = {0};
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT device, count() FROM #.batches_local WHERE ?s GROUP BY device ORDER BY device", goes);
    while (clickhouse_more(store, &rows)) {
        WireBytes first = row_bytes(&rows);
        WireBytes last = first;
        for (int64_t count = row_number(&rows); count < ROWS_IN_A_SLICE && rows.left;
             count += row_number(&rows))
            last = row_bytes(&rows);
        slice.size = 0;
        clickhouse_print(store, &slice, "audit = ?i AND device >= ?b AND device <= ?b", audit, first, last);
        leave_marks(expiry, goes, audit, buffer_text(&slice));
    }
    buffer_free(&slice);
    buffer_free(&answer);
}

void clickhouse_leave_marks(struct clickhouse *store, const char *goes)
{
    const struct expiry expiry = {.store = store, .today = clickhouse_day(clock_ns(CLOCK_REALTIME))};
    struct buffer condition = {0};
    for (int64_t audit = 0; audit < 2; audit++) {
        condition.size = 0;
        clickhouse_print(store, &condition, "audit = ?i AND (?s)", audit, goes);
        leave_all_marks(&expiry, buffer_text(&condition), audit);
    }
    buffer_free(&condition);
}

/* Returns whether it has gone. */
static bool drop_batches(struct expiry *expiry, int64_t audit, int64_t odd, int64_t day)
{
    struct clickhouse *store = expiry->store;
    struct partition partition = {.table = "batches"};
    clickhouse_print(store, &partition.key, "(?i, ?i, toDate(?i))", audit, odd, day);
    clickhouse_print(store, &partition.rows, "audit = ?i AND odd = ?i AND day = toDate(?i)", audit, odd, day);
    leave_all_marks(expiry, buffer_text(&partition.rows), audit);
    bool gone = drop(store, &partition);
    free_partition(&partition);
    return carry_on(expiry) && gone;
}

/* Returns whether all that are old have gone. */
static bool expire_batches(struct expiry *expiry, int64_t day, int64_t audit_day, struct store_tidied *tidied)
{
    struct buffer answer = {0};
    struct cursor rows = clickhouse_query(
        expiry->store, &answer,
        "SELECT audit, odd, toUInt16(day), sumIf(sequence - first + 1, first >= 0 AND class < 2)"
        " FROM #.batches_local WHERE (audit = 0 AND day < toDate(?i)) OR day < toDate(?i)"
        " GROUP BY audit, odd, day ORDER BY day",
        day, audit_day);
    bool all_gone = true;
    while (clickhouse_more(expiry->store, &rows)) {
        uint8_t audit = cursor_u8(&rows);
        uint8_t odd = cursor_u8(&rows);
        uint16_t its_day = cursor_u16(&rows);
        int64_t batches = row_number(&rows);
        if (!rows.failed && drop_batches(expiry, audit, odd, its_day))
            tidied->expired += batches;
        else
            all_gone = false;
    }
    buffer_free(&answer);
    return carry_on(expiry) && all_gone;
}

static void drop_before(struct expiry *expiry, const char *table, const char *column, int64_t day)
{
    struct clickhouse *store = expiry->store;
    struct buffer answer = {0};
    struct cursor rows =
        clickhouse_query(store, &answer, "SELECT DISTINCT ?s FROM #.?s_local WHERE ?s < toDate(?i)", column,
                         table, column, day);
    while (clickhouse_more(store, &rows)) {
        struct partition partition = {.table = table};
        int64_t its_day = cursor_u16(&rows);
        clickhouse_print(store, &partition.key, "tuple(toDate(?i))", its_day);
        clickhouse_print(store, &partition.rows, "?s = toDate(?i)", column, its_day);
        drop(store, &partition);
        free_partition(&partition);
        carry_on(expiry);
    }
    buffer_free(&answer);
    carry_on(expiry);
}

/* A day goes once all of it is old. Words go last, since a batch on any server may refer to them. */
bool clickhouse_tidy(struct store *base, const struct store_policy *policy, int64_t now_ns,
                     struct store_tidied *tidied)
{
    struct clickhouse *store = clickhouse_of(base);
    if (!policy->retention_ns || !retention_is_due(store->tidied_ns, policy->settle_ns, now_ns))
        return false;
    struct expiry expiry = {.store = store, .today = clickhouse_day(now_ns)};
    int64_t day = clickhouse_day(retention_before_ns(policy, now_ns));
    int64_t audit_day = clickhouse_day(retention_audit_before_ns(policy, now_ns, day * STORE_DAY_NS));
    bool all_gone = true;
    store->tidied_ns = now_ns;
    store->pinned = true;
    for (store->current = 0; store->current < store->server_count; store->current++)
        all_gone &= expire_batches(&expiry, day, audit_day, tidied);
    for (store->current = 0; all_gone && store->current < store->server_count; store->current++) {
        drop_before(&expiry, "words", "day", day);
        drop_before(&expiry, "spells", "month", GREATER(audit_day - 31, 0));
    }
    store->current = 0;
    if (expiry.failed)
        store_fail(base, "%s", expiry.error.text);
    return false;
}
