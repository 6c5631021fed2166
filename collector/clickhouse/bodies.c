/* Fetches the bodies of rows, from the table that each is in. */
#include "collector/clickhouse/row.h"

struct body_key {
    int64_t position;
    int64_t sequence;
    int64_t first; /* -1 for a row of `batches`, which has one of each sequence number */
};

struct fetch {
    struct clickhouse *store;
    enum batch_class class;
    const struct row *rows;
    size_t count;
    struct run_list runs;
    struct dictionary bodies;
};

static void fetch_from(struct fetch *fetch, bool hours, const char *columns, struct buffer *answer)
{
    struct buffer keys = {0};
    struct buffer range = {0};
    struct extent ends = {0};
    for (size_t i = 0; i < fetch->count; i++) {
        const struct row *row = &fetch->rows[i];
        if ((row->place == PLACE_IN_HOURS) != hours)
            continue;
        clickhouse_print(fetch->store, &keys, "?s(?t, ?b, ?i, ?i)", keys.size ? ", " : "", row->run->host,
                         wire_bytes(row->run->uid, sizeof(row->run->uid)), (int64_t)fetch->class,
                         row->stretch.sequence);
        extent_add(&ends, extent_between(row->stretch.end_ns, row->stretch.end_ns));
    }
    clickhouse_print_range(fetch->store, &range, ends.start_ns, ends.end_ns + 1);
    struct cursor found =
        keys.size
            ? clickhouse_query(
                  fetch->store, answer,
                  "SELECT ?s, sequence, ?s FROM #.?s@ ?s WHERE (device, run, class, sequence) IN (?s) AND ?s",
                  run_list_position(&fetch->runs), columns, hours ? "hours" : "batches", hours ? "" : "FINAL",
                  buffer_text(&keys), buffer_text(&range))
            : cursor_over(NULL, 0);
    for (struct body_key key; clickhouse_more(fetch->store, &found);) {
        cursor_read(&found, &key, sizeof(key));
        WireBytes body = row_bytes(&found);
        *(WireBytes *)dictionary_entry(&fetch->bodies, &key, sizeof(key), NULL) = body;
    }
    buffer_free(&keys);
    buffer_free(&range);
}

static void give_bodies(struct fetch fetch, const char *hour_columns, body_visitor *visit, void *context)
{
    const struct row *rows = fetch.rows;
    struct buffer answers[2] = {0};
    struct body_key key = {0};
    fetch.bodies.value_size = sizeof(WireBytes);
    for (size_t i = 0; i < fetch.count; i++)
        if (!i || rows[i].run != rows[i - 1].run)
            run_list_add(fetch.store, &fetch.runs, rows[i].run);
    fetch_from(&fetch, false, "toInt64(-1), body", &answers[0]);
    fetch_from(&fetch, true, hour_columns, &answers[1]);
    for (size_t i = 0; i < fetch.count && !fetch.store->base.failed; i++) {
        key =
            (struct body_key){key.position + (!i || rows[i].run != rows[i - 1].run), rows[i].stretch.sequence,
                              rows[i].place == PLACE_IN_HOURS ? rows[i].stretch.first : -1};
        const WireBytes *body = dictionary_find(&fetch.bodies, &key, sizeof(key));
        visit(context, &rows[i], body ? *body : (WireBytes){0});
    }
    run_list_free(&fetch.runs);
    dictionary_free(&fetch.bodies);
    buffer_free(&answers[0]);
    buffer_free(&answers[1]);
}

void clickhouse_bodies(struct store *base, enum batch_class class, const struct row *rows, size_t count,
                       body_visitor *visit, void *context)
{
    give_bodies((struct fetch){clickhouse_of(base), class, rows, .count = count},
                "first, concat(body, parts)", visit, context);
}

void clickhouse_totals(struct store *base, enum batch_class class, const struct row *rows, size_t count,
                       body_visitor *visit, void *context)
{
    give_bodies((struct fetch){clickhouse_of(base), class, rows, .count = count}, "first, body", visit,
                context);
}
