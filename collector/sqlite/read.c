/* The reading half of store.h. */
#include <stdlib.h>

#include "collector/sqlite/nodes.h"

#define RUN_COLUMNS                                                                                          \
    "SELECT id, device, description, first_ns, last_ns, longest_span_ns, received_ns, closed,"               \
    " time_uncertain, EXISTS (SELECT 1 FROM runs later"                                                      \
    " WHERE later.device = runs.device AND later.first_ns > runs.last_ns), uid FROM runs"
#define RUN_MATCHES                                                                                          \
    " description IS NOT NULL AND last_ns >= ?2 AND first_ns < ?3 AND (?4 IS NULL OR NOT EXISTS ("           \
    " SELECT key, value FROM json_each(?4)"                                                                  \
    " EXCEPT SELECT key, value FROM json_each(description, '$.labels'))) ORDER BY device, last_ns"
#define RICHEST_TABLE                                                                                        \
    " FROM tables WHERE build_id = ? AND whole ORDER BY source DESC, symbols DESC, digest LIMIT 1"

void database_begin_read(struct store *base)
{
    DATABASE_RUN(database_of(base), "BEGIN", "");
}

void database_end_read(struct store *base)
{
    sqlite3_exec(database_of(base)->db, "ROLLBACK", NULL, NULL, NULL);
}

void database_runs(struct store *base, const struct store_selection *selection, store_run_visitor *visit,
                   void *context)
{
    struct database *store = database_of(base);
    char *labels = selection->labels ? json_dumps(selection->labels, JSON_COMPACT) : NULL;
    const char *sql = selection->device ? RUN_COLUMNS " WHERE device = ?1 AND" RUN_MATCHES
                                        : RUN_COLUMNS " WHERE" RUN_MATCHES;
    sqlite3_stmt *rows =
        database_query(store, sql, "tiit", selection->device, selection->from_ns, selection->to_ns, labels);
    while (database_row(store, rows)) {
        struct store_run run = {
            .id = sqlite3_column_int64(rows, 0),
            .device = (const char *)sqlite3_column_text(rows, 1),
            .description = (const char *)sqlite3_column_text(rows, 2),
            .first_ns = sqlite3_column_int64(rows, 3),
            .last_ns = sqlite3_column_int64(rows, 4),
            .longest_span_ns = sqlite3_column_int64(rows, 5),
            .received_ns = sqlite3_column_int64(rows, 6),
            .closed = sqlite3_column_int(rows, 7),
            .time_uncertain = sqlite3_column_int(rows, 8),
            .superseded = sqlite3_column_int(rows, 9),
        };
        WireBytes uid = database_blob(rows, 10);
        memcpy(run.uid, uid.data, LESSER(uid.len, sizeof(run.uid)));
        if (!visit(context, &run))
            break;
    }
    sqlite3_reset(rows);
    free(labels);
}

static bool visit_node(struct database *store, const struct node *node, store_batch_visitor *visit,
                       void *context)
{
    sqlite3_stmt *body = node_body(store, node);
    bool more = !body || visit_parts(database_blob(body, 0), node->stretch.end_ns,
                                     node->stretch.time_uncertain, visit, context);
    sqlite3_reset(body);
    return more;
}

/* The caller frees it. */
static struct buffer cover(struct store *base, const struct store_run *run, enum batch_class class,
                           struct reach reach)
{
    struct buffer nodes = {0};
    forest_cover(&(struct forest){database_of(base), run->id, class}, &reach, &nodes);
    return nodes;
}

void database_batches(struct store *base, const struct store_run *run, enum batch_class class,
                      const struct store_selection *selection, store_batch_visitor *visit, void *context)
{
    struct buffer nodes = cover(base, run, class, reach_of(run, selection, selection->grain_ns));
    for (size_t i = 0; i < BUFFER_COUNT(&nodes, struct node); i++)
        if (!visit_node(database_of(base), &BUFFER_ITEMS(&nodes, struct node)[i], visit, context))
            break;
    buffer_free(&nodes);
}

void database_batch(struct store *base, const struct store_run *run, enum batch_class class, int64_t sequence,
                    store_batch_visitor *visit, void *context)
{
    struct node node;
    if (forest_node_at(&(struct forest){database_of(base), run->id, class}, sequence, &node))
        visit_node(database_of(base), &node, visit, context);
}

struct summing {
    struct store *base;
    const struct store_selection *selection;
    struct store_cut cut;
    store_profile_visitor *visit;
    void *context;
    struct profile_merge merge;
    struct store_extent extent;
    const char *device;
    bool more;
};

static bool sum_batch(void *context, const struct stored_batch *stored)
{
    struct summing *summing = context;
    struct unpacked batch;
    struct error error;
    if (unpack(&database_of(summing->base)->unpacker, stored->bytes, stored->size, &batch, &error) < 0) {
        store_fail(summing->base,
                   "the store is damaged; restore it, or choose a range without this batch: %s", error.text);
        return false;
    }
    if (batch.body->profile)
        profile_merge_add(&summing->merge, batch.body->profile,
                          summing->cut.no_user_stacks ? MERGE_KERNEL_STACKS : MERGE_SAMPLES,
                          time_floor(stored->end_ns, summing->cut.step_ns));
    return profile_merge_bytes(&summing->merge) < STORE_MERGE_BYTES_MAX ||
           visit_merge(&summing->merge, summing->device, summing->visit, summing->context);
}

static bool sum_run(void *context, const struct store_run *run)
{
    struct summing *summing = context;
    struct store_extent *extent = &summing->extent;
    summing->device = summing->cut.by_device ? run->device : NULL;
    struct buffer nodes =
        cover(summing->base, run, BATCH_MEASUREMENTS,
              reach_of(run, summing->selection, summing->cut.step_ns ? summing->cut.step_ns : STORE_DAY_NS));
    for (size_t i = 0; i < BUFFER_COUNT(&nodes, struct node) && summing->more; i++) {
        const struct node *node = &BUFFER_ITEMS(&nodes, struct node)[i];
        extent->start_ns = LESSER(extent->start_ns, node->stretch.start_ns);
        extent->end_ns = GREATER(extent->end_ns, node->stretch.end_ns);
        extent->grain_ns = GREATER(extent->grain_ns, node_is_leaf(node) ? level_ns[node->level] : 0);
        summing->more = visit_node(database_of(summing->base), node, sum_batch, summing);
    }
    buffer_free(&nodes);
    if (summing->more && summing->device)
        summing->more = visit_merge(&summing->merge, summing->device, summing->visit, summing->context);
    return summing->more;
}

struct store_extent database_profiles(struct store *base, const struct store_selection *selection,
                                      struct store_cut cut, store_profile_visitor *visit, void *context)
{
    struct summing summing = {base,        selection, cut, visit, context, .extent.start_ns = INT64_MAX,
                              .more = true};
    profile_merge_init(&summing.merge);
    database_runs(base, selection, sum_run, &summing);
    if (summing.more)
        visit_merge(&summing.merge, NULL, visit, context);
    profile_merge_free(&summing.merge);
    return summing.extent;
}

struct span_search {
    struct store *base;
    const struct store_selection *selection;
    store_span_visitor *visit;
    void *context;
};

static bool find_spans(void *context, const struct store_run *run)
{
    const struct span_search *search = context;
    struct database *store = database_of(search->base);
    int64_t grain_ns = search->selection->grain_ns;
    struct buffer nodes = cover(search->base, run, BATCH_MEASUREMENTS,
                                reach_of(run, search->selection, grain_ns ? grain_ns : STORE_DAY_NS));
    struct buffer spans = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&nodes, struct node); i++) {
        const struct stretch *stretch = &BUFFER_ITEMS(&nodes, struct node)[i].stretch;
        *BUFFER_PUSH(&spans, struct store_span) =
            (struct store_span){.start_ns = stretch->start_ns, .end_ns = stretch->end_ns};
    }
    bool more = true;
    sqlite3_stmt *events = database_query(store, "SELECT event FROM run_events WHERE run = ?", "i", run->id);
    while (more && database_row(store, events))
        more = visit_union(&spans, grain_ns, run->device, (const char *)sqlite3_column_text(events, 0),
                           search->visit, search->context);
    sqlite3_reset(events);
    buffer_free(&spans);
    buffer_free(&nodes);
    return more;
}

void database_spans(struct store *base, const struct store_selection *selection, store_span_visitor *visit,
                    void *context)
{
    database_runs(base, selection, find_spans, &(struct span_search){base, selection, visit, context});
}

/* `previous` is for now the number before the first. */
static struct store_tally tally_nodes(struct buffer nodes)
{
    struct store_tally tally = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&nodes, struct node); i++) {
        const struct stretch *stretch = &BUFFER_ITEMS(&nodes, struct node)[i].stretch;
        tally.batches += stretch->sequence - stretch->first + 1;
        tally.items += stretch->items;
        tally.bytes += stretch->bytes;
        tally.last = stretch->sequence;
        tally.previous = i ? tally.previous : stretch->first - 1;
    }
    buffer_free(&nodes);
    return tally;
}

struct store_tally database_tally(struct store *base, const struct store_run *run, enum batch_class class,
                                  const struct store_selection *selection)
{
    const struct forest forest = {database_of(base), run->id, class};
    struct store_tally tally = tally_nodes(cover(base, run, class, reach_of(run, selection, STORE_DAY_NS)));
    struct node root;
    if (!tally.batches) {
        tally.last =
            forest_root_from(&forest, 0, &root) && root.stretch.first < 0 ? root.stretch.sequence : -1;
        return tally;
    }
    /* What looks like a gap may be batches that a step of the clock has put outside the range. */
    if (tally.batches < tally.last - tally.previous) {
        struct reach between = REACH_ALL;
        between.first = tally.previous + 1;
        between.last = tally.last;
        tally = tally_nodes(cover(base, run, class, between));
    }
    if (!forest_root_from(&forest, tally.previous, &root) || root.stretch.first > tally.previous)
        tally.previous = database_number(
            forest.store,
            database_query(forest.store,
                           "SELECT max(sequence) FROM nodes WHERE run = ? AND class = ? AND parent = 0"
                           " AND sequence <= ?",
                           "iii", forest.run, forest.class, tally.previous),
            -1);
    return tally;
}

int64_t database_items_between(struct store *base, const struct store_run *run, enum batch_class class,
                               int64_t after, int64_t last)
{
    return DATABASE_RUN(database_of(base),
                        "SELECT sum(items) FROM nodes WHERE run = ? AND class = ? AND parent = 0"
                        " AND items_total > ? AND items_total <= ?",
                        "iiii", run->id, (int64_t) class, after, last);
}

struct table_summary database_table(struct store *base, WireBytes build_id)
{
    struct table_summary table = {0};
    sqlite3_stmt *row =
        database_query(database_of(base), "SELECT source, digest" RICHEST_TABLE, "b", build_id);
    if (database_row(database_of(base), row))
        table = (struct table_summary){sqlite3_column_int(row, 0), (uint64_t)sqlite3_column_int64(row, 1)};
    sqlite3_reset(row);
    return table;
}

void database_table_chunks(struct store *base, WireBytes build_id, store_batch_visitor *visit, void *context)
{
    sqlite3_stmt *rows = database_query(database_of(base),
                                        "SELECT bytes FROM chunks WHERE owner = (SELECT id" RICHEST_TABLE
                                        ") ORDER BY position",
                                        "b", build_id);
    while (database_row(database_of(base), rows))
        if (!visit_parts(database_blob(rows, 0), 0, false, visit, context))
            break;
    sqlite3_reset(rows);
}

int64_t database_bytes(struct store *base)
{
    return DATABASE_RUN(database_of(base),
                        "SELECT (page_count - freelist_count) * page_size"
                        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                        "");
}
