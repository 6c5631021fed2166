/* Leaves marks in the place of rows that are about to go from the current server. See store/retention.h. */
#include "collector/clickhouse/client.h"
#include "collector/rollup/rollup.h"
#include "common/clock.h"

enum {
    ROWS_IN_A_SLICE = 5000000 /* whose numbers the server holds at once */
};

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
        "   FROM " CLICKHOUSE_ALL_ROWS " WHERE ?s) AS all_rows ALL INNER JOIN ("
        "   SELECT device, run, class, max(sequence) AS highest FROM " CLICKHOUSE_ALL_ROWS " WHERE ?s AND ?s"
        "   AND (device, run) IN (SELECT device, run FROM #.spells_local) GROUP BY device, run, class) AS "
        "going"
        "  USING (device, run, class) WHERE sequence <= highest GROUP BY device, run, class)"
        " ARRAY JOIN entries AS entry, staying AS stayed WHERE entry.2 = 0"
        " GROUP BY device, run, class, stayed",
        goes, slice, goes, slice);
}

/* Of a body it keeps only the totals, since the samples may be going for good. */
static void copy_marks(struct clickhouse *store, struct cursor rows, struct buffer *marks)
{
    enum {
        FIXED_BYTES = 8 * sizeof(int64_t) + 4 * sizeof(uint8_t) + sizeof(uint16_t),
        TEXTS = 3
    };
    struct buffer totals = {0};
    struct rollup rollup;
    rollup_init(&rollup);
    while (clickhouse_more(store, &rows)) {
        const uint8_t *start = rows.at;
        cursor_take(&rows, FIXED_BYTES);
        for (size_t i = 0; i < TEXTS; i++)
            row_bytes(&rows);
        buffer_append(marks, start, rows.failed ? 0 : (size_t)(rows.at - start));
        WireBytes body = row_bytes(&rows);
        totals.size = 0;
        if (body.len && rollup_totals(&rollup, body.data, body.len, &totals, &(struct error){{0}}) < 0)
            totals.size = 0;
        row_put_bytes(marks, wire_bytes(totals.bytes, totals.size));
    }
    rollup_free(&rollup);
    buffer_free(&totals);
}

/* A mark has the key and the totals of its last batch. Of two with one key, the longer counts. Marks are of
 * today, and are made anew when that day goes, for as long as their run is known. */
static void leave_marks(struct clickhouse *store, const char *goes, int64_t audit, const char *slice)
{
    struct buffer stretches = {0};
    struct buffer answer = {0};
    struct buffer marks = {0};
    print_stretches(store, &stretches, goes, slice);
    copy_marks(
        store,
        clickhouse_query(
            store, &answer,
            "SELECT toUInt8(?i), toUInt8(1), toDate(?i), class, sequence, toInt64(-1 - lowest),"
            " checksum, earliest_ns, end_ns, uncertain, toInt64(items_total - items_before), items_total,"
            " bitNot(toUInt64(lowest)), device, run, hardware, if(class = 0, body, '')"
            " FROM (SELECT device, run, class, sequence, checksum, end_ns, uncertain, items_total, hardware, "
            "body"
            "  FROM " CLICKHOUSE_ALL_ROWS " WHERE ((?s) OR (odd = 1 AND first < 0)) AND ?s) AS last_rows"
            " ALL INNER JOIN (?s) AS stretches USING (device, run, class, sequence) LIMIT 1 BY device, run, "
            "class, sequence",
            audit, clickhouse_day(clock_ns(CLOCK_REALTIME)), goes, slice, buffer_text(&stretches)),
        &marks);
    clickhouse_insert_here(
        store,
        "batches_local (audit, odd, day, class, sequence, first, checksum, start_ns, end_ns, uncertain,"
        " items, items_total, version, device, run, hardware, body)",
        &marks);
    buffer_free(&stretches);
    buffer_free(&answer);
    buffer_free(&marks);
}

/* For some devices at a time, whose rows lie together in the table. */
static void leave_all_marks(struct clickhouse *store, const char *goes, int64_t audit)
{
    struct buffer answer = {0};
    struct buffer slice = {0};
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT device, count() FROM " CLICKHOUSE_ALL_ROWS " WHERE ?s GROUP BY device ORDER BY device", goes);
    while (clickhouse_more(store, &rows)) {
        WireBytes first = row_bytes(&rows);
        WireBytes last = first;
        for (int64_t count = row_number(&rows); count < ROWS_IN_A_SLICE && rows.left;
             count += row_number(&rows))
            last = row_bytes(&rows);
        slice.size = 0;
        clickhouse_print(store, &slice, "audit = ?i AND device >= ?b AND device <= ?b", audit, first, last);
        leave_marks(store, goes, audit, buffer_text(&slice));
    }
    buffer_free(&slice);
    buffer_free(&answer);
}

void clickhouse_leave_marks(struct clickhouse *store, const char *goes)
{
    struct buffer condition = {0};
    for (int64_t audit = 0; audit < 2; audit++) {
        condition.size = 0;
        clickhouse_print(store, &condition, "audit = ?i AND (?s)", audit, goes);
        leave_all_marks(store, buffer_text(&condition), audit);
    }
    buffer_free(&condition);
}
