/* Finds boxes, spells and tables in ClickHouse. */
#include <stdlib.h>

#include "collector/clickhouse/client.h"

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

struct table_chunk clickhouse_read_chunk(struct cursor *rows, WireBytes build_id)
{
    struct table_chunk chunk = {.build_id = build_id};
    chunk.first = row_number(rows);
    chunk.position = row_number(rows);
    chunk.source = row_number(rows);
    chunk.digest = cursor_u64(rows);
    chunk.symbols = row_number(rows);
    chunk.expected = row_number(rows);
    chunk.body = row_bytes(rows);
    return chunk;
}
