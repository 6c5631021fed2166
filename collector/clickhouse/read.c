/* Finds rows in ClickHouse. */
#include <stdlib.h>

#include "collector/clickhouse/client.h"

enum {
    ROWS_AT_ONCE = 100000,
    RUNS_AT_ONCE = 1000,
};

static const char *host_filter(const struct clickhouse *store, struct buffer *sql, const char *host)
{
    if (host)
        clickhouse_print(store, sql, "WHERE device = ?t", host);
    return buffer_text(sql);
}

void clickhouse_boxes(struct store *base, const char *host, box_visitor *visit, void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer filter = {0};
    struct buffer answer = {0};
    struct buffer texts[2] = {0};
    struct cursor rows =
        clickhouse_query(store, &answer, "SELECT DISTINCT device, hardware FROM #.spells@ ?s",
                         host_filter(store, &filter, host));
    while (clickhouse_more(store, &rows)) {
        const char *name = row_text(&rows, &texts[0]);
        visit(context, name, row_text(&rows, &texts[1]));
    }
    buffer_free(&filter);
    buffer_free(&answer);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

static struct spell read_spell(struct cursor *rows)
{
    struct spell spell = {.key = cursor_u64(rows)};
    spell.time_uncertain = cursor_u8(rows);
    spell.extent.is_set = true;
    spell.extent.start_ns = row_number(rows);
    spell.extent.end_ns = row_number(rows);
    spell.longest_span_ns = row_number(rows);
    spell.first_sequence = row_number(rows);
    spell.last_sequence = row_number(rows);
    return spell;
}

void clickhouse_spells(struct store *base, const char *host, int64_t from_ns, spell_visitor *visit,
                       void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer filter = {0};
    struct buffer answer = {0};
    struct buffer texts[3] = {0};
    struct cursor rows = clickhouse_query(
        store, &answer,
        "SELECT device, run, max(box), max(received_ns), max(closed),"
        " groupArray((spell, uncertain, first_ns, last_ns, span_ns, lowest, highest, description)) FROM ("
        "  SELECT device, run, spell, uncertain, max(hardware) AS box, minMerge(began) AS first_ns, "
        "maxMerge(ended) AS last_ns,"
        "  maxMerge(longest) AS span_ns, minMerge(first_sequence) AS lowest, maxMerge(last_sequence) AS "
        "highest,"
        "  maxMerge(received) AS received_ns, maxMerge(was_closed) AS closed, maxMerge(described) AS "
        "description"
        "  FROM #.spells@ ?s GROUP BY device, run, spell, uncertain)"
        " GROUP BY device, run HAVING max(last_ns) >= ?i",
        host_filter(store, &filter, host), GREATER(from_ns, -INT64_MAX));
    for (struct found_spell found = {0}; clickhouse_more(store, &rows); found.run_id++) {
        found.sender.host = row_text(&rows, &texts[0]);
        found.sender.run = row_bytes(&rows);
        found.sender.hardware = row_text(&rows, &texts[1]);
        found.sender.received_ns = row_number(&rows);
        found.sender.closed = cursor_u8(&rows);
        for (size_t count = row_length(&rows); count && !rows.failed; count--) {
            found.spell = read_spell(&rows);
            found.sender.description = row_text(&rows, &texts[2]);
            visit(context, &found);
        }
    }
    buffer_free(&filter);
    buffer_free(&answer);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(&texts[i]);
}

/* Format 1 kept no coverage, but the events that a batch sampled. A capture's batch names only those that it
 * has samples of. */
static void cover_as_format_1(const struct stretch *stretch, bool is_live, struct cursor *rows,
                              struct buffer *out)
{
    const struct interval interval = {stretch->end_ns - stretch->start_ns, stretch->end_ns, stretch->end_ns};
    struct coverage coverage = {0};
    struct buffer event = {0};
    for (size_t count = row_length(rows); count; count--)
        coverage_add_interval(&coverage, (struct stream){STREAM_SAMPLES, row_text(rows, &event)},
                              is_live ? interval : (struct interval){0});
    coverage_add_interval(&coverage, (struct stream){STREAM_COUNTERS, ""},
                          is_live ? interval : (struct interval){0});
    if (!is_live)
        coverage_add_interval(&coverage, (struct stream){STREAM_EVERY, ""}, interval);
    out->size = 0;
    coverage_encode(&coverage, out);
    coverage_free(&coverage);
    buffer_free(&event);
}

/* Roll-ups are there only if they were copied in, and are then at most an hour long. */
static WireBytes read_row(struct cursor *rows, struct row *row, struct buffer *scratch)
{
    struct stretch *stretch = &row->stretch;
    int64_t *const numbers[] = {&stretch->first,       &stretch->sequence, &stretch->start_ns,
                                &stretch->opens_ns,    &stretch->end_ns,   &stretch->items,
                                &stretch->items_total, &stretch->bytes,    &row->place};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = row_number(rows);
    row->spell_key = cursor_u64(rows);
    row->grain_ns = stretch->first >= 0 && stretch->first < stretch->sequence ? 3600 * NS_PER_S : 0;
    stretch->time_uncertain = cursor_u8(rows);
    bool is_live = cursor_u8(rows);
    WireBytes coverage = row_bytes(rows);
    if (coverage.len) {
        row_length(rows); /* of an empty array */
        return coverage;
    }
    cover_as_format_1(stretch, is_live, rows, scratch);
    return wire_bytes(scratch->bytes, scratch->size);
}

/* Where a page of rows starts. */
struct page {
    const struct window *window;
    int64_t sequence;
};

static int64_t rows_expected(const struct window *window)
{
    const struct run *run = window->run;
    int64_t span_ns = LESSER(run->extent.end_ns, window->to_ns) -
                      GREATER(run->extent.start_ns, LESSER(window->from_ns, run->extent.end_ns));
    return LESSER(GREATER(span_ns, 0) / GREATER(run->longest_span_ns, 1), run->last_sequence) + 1;
}

static struct cursor query_page(struct clickhouse *store, struct buffer *answer, struct page page,
                                const struct window *end, const struct reach *reach, size_t *count)
{
    struct run_list runs = {0};
    struct buffer range = {0};
    int64_t from_ns = INT64_MAX;
    int64_t to_ns = INT64_MIN;
    int64_t expected = 0;
    for (const struct window *window = page.window; window < end && runs.count < RUNS_AT_ONCE; window++) {
        expected += rows_expected(window);
        if (runs.count && (page.sequence || expected > ROWS_AT_ONCE))
            break;
        run_list_add(store, &runs, window->run);
        from_ns = LESSER(from_ns, window->from_ns);
        to_ns = GREATER(to_ns, window->to_ns);
    }
    clickhouse_print_range(store, &range, from_ns, to_ns);
    struct cursor rows = clickhouse_query(
        store, answer,
        "SELECT ?s AS position, first, sequence, start_ns, opens_ns, end_ns, items, items_total, bytes, "
        "version,"
        " " CLICKHOUSE_SPELL_KEY ", uncertain, received_ns > 0, coverage, events FROM #.batches@ FINAL"
        " WHERE ?s AND audit = ?i AND class = ?i AND sequence >= ?i AND ?s ?s ORDER BY position, sequence "
        "LIMIT ?i",
        run_list_position(&runs), run_list_condition(&runs), (int64_t)(reach->class != BATCH_MEASUREMENTS),
        (int64_t)reach->class, page.sequence, buffer_text(&range), reach->with_marks ? "" : "AND first >= 0",
        (int64_t)ROWS_AT_ONCE);
    *count = runs.count;
    run_list_free(&runs);
    buffer_free(&range);
    return rows;
}

void clickhouse_rows(struct store *base, const struct window *windows, size_t count,
                     const struct reach *reach, row_visitor *visit, void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer answer = {0};
    struct buffer scratch = {0};
    for (struct page page = {windows, 0}; count && page.window < windows + count && !base->failed;) {
        size_t asked;
        size_t given = 0;
        struct page next = page;
        for (struct cursor rows = query_page(store, &answer, page, windows + count, reach, &asked);
             clickhouse_more(store, &rows); given++) {
            uint64_t position = cursor_u64(&rows) - 1;
            const struct window *window = page.window + LESSER(position, asked - 1);
            struct row row = {.run = window->run};
            WireBytes coverage = read_row(&rows, &row, &scratch);
            next = (struct page){window, row.stretch.sequence + 1};
            if (!rows.failed && row.stretch.end_ns >= window->from_ns && row.stretch.start_ns < window->to_ns)
                visit(context, &row, coverage);
        }
        page = given == ROWS_AT_ONCE ? next : (struct page){page.window + asked, 0};
    }
    buffer_free(&answer);
    buffer_free(&scratch);
}

struct body_key {
    int64_t position;
    int64_t sequence;
};

static struct cursor query_bodies(struct clickhouse *store, struct buffer *answer, enum batch_class class,
                                  const struct row *rows, size_t count)
{
    struct run_list runs = {0};
    struct buffer keys = {0};
    struct buffer range = {0};
    struct extent ends = {0};
    for (size_t i = 0; i < count; i++) {
        const struct run *run = rows[i].run;
        if (!i || run != rows[i - 1].run)
            run_list_add(store, &runs, run);
        clickhouse_print(store, &keys, "?s(?t, ?b, ?i, ?i)", i ? ", " : "", run->host,
                         wire_bytes(run->uid, sizeof(run->uid)), (int64_t) class, rows[i].stretch.sequence);
        extent_add(&ends, extent_between(rows[i].stretch.end_ns, rows[i].stretch.end_ns));
    }
    clickhouse_print_range(store, &range, ends.start_ns, ends.end_ns + 1);
    struct cursor found = clickhouse_query(
        store, answer,
        "SELECT ?s, sequence, body FROM #.batches@ FINAL WHERE (device, run, class, sequence) IN (?s) AND ?s",
        run_list_position(&runs), buffer_text(&keys), buffer_text(&range));
    run_list_free(&runs);
    buffer_free(&keys);
    buffer_free(&range);
    return found;
}

void clickhouse_bodies(struct store *base, enum batch_class class, const struct row *rows, size_t count,
                       body_visitor *visit, void *context)
{
    struct clickhouse *store = clickhouse_of(base);
    struct buffer answer = {0};
    struct dictionary bodies = {.value_size = sizeof(WireBytes)};
    struct body_key key = {0};
    for (struct cursor found = query_bodies(store, &answer, class, rows, count);
         clickhouse_more(store, &found);) {
        cursor_read(&found, &key, sizeof(key));
        WireBytes body = row_bytes(&found);
        *(WireBytes *)dictionary_entry(&bodies, &key, sizeof(key), NULL) = body;
    }
    key.position = 0;
    for (size_t i = 0; i < count && !base->failed; i++) {
        key = (struct body_key){key.position + (!i || rows[i].run != rows[i - 1].run),
                                rows[i].stretch.sequence};
        const WireBytes *body = dictionary_find(&bodies, &key, sizeof(key));
        visit(context, &rows[i], body ? *body : (WireBytes){0});
    }
    dictionary_free(&bodies);
    buffer_free(&answer);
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

void clickhouse_table_chunks(struct store *base, WireBytes build_id, store_chunk_visitor *visit,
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
        while (clickhouse_more(store, &rows) && visit(context, row_bytes(&rows)))
            continue;
    }
    buffer_free(&table);
    buffer_free(&answer);
}
