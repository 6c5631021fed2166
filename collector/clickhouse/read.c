/* The reading half of store.h, but for profiles. */
#include "collector/clickhouse/client.h"

enum {
    BATCHES_AT_ONCE = 2000
};

void clickhouse_print_range(const struct clickhouse *store, struct buffer *sql,
                            const struct store_selection *selection)
{
    clickhouse_print(store, sql,
                     " first >= 0 AND end_ns >= ?i AND opens_ns < ?i"
                     " AND (odd = 1 OR (day >= toDate(?i) AND day <= toDate(?i)))",
                     GREATER(selection->from_ns, -INT64_MAX), GREATER(selection->to_ns, -INT64_MAX),
                     clickhouse_day(selection->from_ns), clickhouse_day(selection->to_ns) + 1);
}

static bool has_labels(const char *description, json_t *wanted)
{
    json_t *parsed = wanted ? json_loads(description, 0, NULL) : NULL;
    bool has = true;
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        has &= json_equal(json_object_get(json_object_get(parsed, "labels"), key), value);
    json_decref(parsed);
    return has;
}

static struct store_run read_run(struct cursor *rows, struct buffer *device, struct buffer *description)
{
    struct store_run run = {.device = row_text(rows, device)};
    struct cursor uid = cursor_over(NULL, row_length(rows));
    uid.at = cursor_take(rows, uid.left);
    cursor_read(&uid, run.uid, sizeof(run.uid));
    run.first_ns = row_number(rows);
    run.last_ns = row_number(rows);
    run.longest_span_ns = row_number(rows);
    run.received_ns = row_number(rows);
    run.closed = cursor_u8(rows);
    run.time_uncertain = cursor_u8(rows);
    run.description = row_text(rows, description);
    return run;
}

/* When the latest began of the runs of the device that the rows start with. */
static int64_t latest_start_ns(struct cursor rows, size_t *count)
{
    struct buffer first = {0};
    struct buffer device = {0};
    struct buffer description = {0};
    int64_t latest_ns = read_run(&rows, &first, &description).first_ns;
    for (*count = 1; rows.left; ++*count) {
        struct store_run run = read_run(&rows, &device, &description);
        if (strcmp(run.device, buffer_text(&first)) != 0)
            break;
        latest_ns = GREATER(latest_ns, run.first_ns);
    }
    buffer_free(&first);
    buffer_free(&device);
    buffer_free(&description);
    return latest_ns;
}

void clickhouse_runs(struct store *base, const struct store_selection *selection, store_run_visitor *visit,
                     void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer filter = {0};
    struct buffer answer = {0};
    struct buffer device = {0};
    struct buffer description = {0};
    if (selection->device)
        clickhouse_print(store, &filter, "WHERE device = ?t", selection->device);
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT device, run, minMerge(began), maxMerge(ended) AS last_ns, maxMerge(longest),"
        " maxMerge(received), maxMerge(was_closed), maxMerge(was_uncertain), argMaxMerge(described)"
        " FROM #.runs@ ?s GROUP BY device, run HAVING last_ns >= ?i ORDER BY device, last_ns",
        buffer_text(&filter), GREATER(selection->from_ns, -INT64_MAX));
    int64_t latest_ns = 0;
    for (size_t left = 0, number = 1; clickhouse_more(store, &rows); left--, number++) {
        latest_ns = left ? latest_ns : latest_start_ns(rows, &left);
        struct store_run run = read_run(&rows, &device, &description);
        run.id = (int64_t)number;
        run.superseded = latest_ns > run.last_ns;
        if (*run.description && run.first_ns < selection->to_ns &&
            has_labels(run.description, selection->labels) && !visit(context, &run))
            break;
    }
    buffer_free(&filter);
    buffer_free(&answer);
    buffer_free(&device);
    buffer_free(&description);
}

/* The end of a query of one sequence's rows, to which conditions can be added. The caller frees it. */
static struct buffer from_sequence(const struct clickhouse *store, const struct store_run *run,
                                   enum batch_class class, const struct store_selection *range)
{
    struct buffer sql = {0};
    clickhouse_print(store, &sql, "FROM #.batches@ FINAL WHERE device = ?t AND run = ?b AND class = ?i",
                     run->device, wire_bytes(run->uid, sizeof(run->uid)), (int64_t) class);
    if (range) {
        buffer_print(&sql, " AND");
        clickhouse_print_range(store, &sql, range);
    }
    return sql;
}

/* Returns whether more may follow, after the number in `first`. */
static bool visit_page(struct clickhouse *store, const char *from, int64_t *first, int64_t last,
                       store_batch_visitor *visit, void *context)
{
    struct buffer answer = {0};
    struct cursor rows = clickhouse_query(store, &answer,
                                          "SELECT sequence, end_ns, uncertain, body ?s AND sequence >= ?i"
                                          " AND sequence <= ?i ORDER BY sequence LIMIT ?i",
                                          from, *first, last, (int64_t)BATCHES_AT_ONCE);
    bool more = true;
    size_t count = 0;
    for (; more && clickhouse_more(store, &rows); count++) {
        *first = row_number(&rows) + 1;
        int64_t end_ns = row_number(&rows);
        bool uncertain = cursor_u8(&rows);
        more = visit_parts(row_bytes(&rows), end_ns, uncertain, visit, context);
    }
    buffer_free(&answer);
    return more && count == BATCHES_AT_ONCE;
}

void clickhouse_batches(struct store *base, const struct store_run *run, enum batch_class class,
                        const struct store_selection *selection, store_batch_visitor *visit, void *context)
{
    struct buffer from = from_sequence(clickhouse_of(base), run, class, selection);
    for (int64_t first = 0;
         visit_page(clickhouse_of(base), buffer_text(&from), &first, INT64_MAX, visit, context);)
        continue;
    buffer_free(&from);
}

void clickhouse_batch(struct store *base, const struct store_run *run, enum batch_class class,
                      int64_t sequence, store_batch_visitor *visit, void *context)
{
    struct buffer from = from_sequence(clickhouse_of(base), run, class, NULL);
    visit_page(clickhouse_of(base), buffer_text(&from), &(int64_t){sequence}, sequence, visit, context);
    buffer_free(&from);
}

/* `previous` is for now the number before the first. It frees the SQL. */
static struct store_tally tally_rows(struct clickhouse *store, struct buffer from)
{
    struct buffer answer = {0};
    struct store_tally tally = {0};
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT sum(sequence - first + 1), sum(items), sum(bytes), max(sequence), min(first) - 1 ?s",
        buffer_text(&from));
    tally.batches = row_number(&rows);
    tally.items = row_number(&rows);
    tally.bytes = row_number(&rows);
    tally.last = row_number(&rows);
    tally.previous = row_number(&rows);
    clickhouse_more(store, &rows);
    buffer_free(&answer);
    buffer_free(&from);
    return tally;
}

/* One number about the rows of a sequence that meet a condition. */
static int64_t number_of(struct clickhouse *store, const struct store_run *run, enum batch_class class,
                         const char *value, const char *condition, int64_t low, int64_t high)
{
    struct buffer answer = {0};
    struct buffer from = from_sequence(store, run, class, NULL);
    clickhouse_print(store, &from, condition, low, high);
    struct cursor rows = clickhouse_query(store, &answer, "SELECT ?s ?s", value, buffer_text(&from));
    int64_t number = row_number(&rows);
    clickhouse_more(store, &rows);
    buffer_free(&answer);
    buffer_free(&from);
    return number;
}

struct store_tally clickhouse_tally(struct store *base, const struct store_run *run, enum batch_class class,
                                    const struct store_selection *selection)
{
    struct clickhouse *store = clickhouse_of(base);
    const char *last = "if(count() = 0, toInt64(-1), max(sequence))";
    struct store_tally tally = tally_rows(store, from_sequence(store, run, class, selection));
    if (!tally.batches)
        return (struct store_tally){
            .last = number_of(store, run, class, last, " AND odd = 1 AND first < 0", 0, 0)};
    /* What looks like a gap may be batches that a step of the clock has put outside the range. */
    if (tally.batches < tally.last - tally.previous) {
        struct buffer from = from_sequence(store, run, class, NULL);
        clickhouse_print(store, &from, " AND first >= 0 AND sequence > ?i AND sequence <= ?i", tally.previous,
                         tally.last);
        tally = tally_rows(store, from);
    }
    /* Most often it is there, and that takes no search of the whole run. */
    const char *between = " AND sequence >= ?i AND sequence <= ?i";
    if (tally.previous >= 0 &&
        number_of(store, run, class, last, between, tally.previous, tally.previous) < 0)
        tally.previous = number_of(store, run, class, last, between, 0, tally.previous);
    return tally;
}

int64_t clickhouse_items_between(struct store *base, const struct store_run *run, enum batch_class class,
                                 int64_t after, int64_t last)
{
    return number_of(clickhouse_of(base), run, class, "sum(items)",
                     " AND items_total > ?i AND items_total <= ?i", after, last);
}

/* The source and the digest, and then who sent it. */
static struct cursor richest_table(struct clickhouse *store, struct buffer *answer, WireBytes build_id)
{
    return clickhouse_query(
        store, answer,
        "SELECT max(source) AS best, bitAnd(sum(digest), toUInt64(?u)) AS content, device, run,"
        " class, first FROM #.chunks@ FINAL WHERE build_id = ?b GROUP BY device, run, class, first"
        " HAVING toInt64(count()) = max(expected) ORDER BY best DESC, sum(symbols) DESC, content LIMIT 1",
        STORE_DIGEST_MASK, build_id);
}

struct table_summary clickhouse_table(struct store *base, WireBytes build_id)
{
    struct buffer answer = {0};
    struct cursor rows = richest_table(clickhouse_of(base), &answer, build_id);
    struct table_summary table = {.source = (int)row_number(&rows)};
    table.digest = cursor_u64(&rows);
    buffer_free(&answer);
    return table;
}

void clickhouse_table_chunks(struct store *base, WireBytes build_id, store_batch_visitor *visit,
                             void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer table = {0};
    struct buffer answer = {0};
    struct cursor rows = richest_table(store, &table, build_id);
    if (cursor_take(&rows, 2 * sizeof(int64_t))) {
        WireBytes device = row_bytes(&rows);
        WireBytes run = row_bytes(&rows);
        int64_t class = cursor_u8(&rows);
        rows = clickhouse_query(
            store, &answer,
            "SELECT body FROM #.chunks@ FINAL WHERE build_id = ?b AND device = ?b AND run = ?b"
            " AND class = ?i AND first = ?i ORDER BY position",
            build_id, device, run, class, row_number(&rows));
        while (clickhouse_more(store, &rows) && visit_parts(row_bytes(&rows), 0, false, visit, context))
            continue;
    }
    buffer_free(&table);
    buffer_free(&answer);
}
