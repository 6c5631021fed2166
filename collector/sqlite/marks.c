#include "collector/sqlite/marks.h"

#define ROOTS "SELECT " NODE_COLUMNS " FROM nodes WHERE run = ? AND class = ? AND parent = 0"

static bool is_after_mark(const struct forest *forest, const struct node *root, struct node *mark)
{
    sqlite3_stmt *row =
        database_query(forest->store, ROOTS " AND sequence < ? ORDER BY sequence DESC LIMIT 1", "iii",
                       forest->run, forest->class, root->stretch.first);
    if (!database_row(forest->store, row))
        return false;
    *mark = node_read(row);
    sqlite3_reset(row);
    return mark->stretch.first < 0;
}

static bool is_before_mark(const struct forest *forest, const struct node *root, struct node *mark)
{
    return forest_root_from(forest, root->stretch.sequence + 1, mark) && mark->stretch.first < 0;
}

/* The batches after a mark are reckoned from these. A node that is damaged goes all the same. */
static void read_totals(const struct forest *forest, const struct node *node, struct buffer *totals)
{
    struct database *store = forest->store;
    sqlite3_stmt *row = forest->class == BATCH_MEASUREMENTS ? node_body(store, node) : NULL;
    if (row) {
        WireBytes body = database_blob(row, 0);
        if (rollup_totals(store->rollup, body.data, body.len, totals, &(struct error){{0}}) < 0)
            totals->size = 0;
    }
    sqlite3_reset(row);
}

/* The first release left a mark's `items` at 0, but each of its marks starts its sequence. */
static int64_t items_before(const struct stretch *stretch)
{
    return stretch_first(stretch) ? stretch->items_total - stretch->items : 0;
}

int64_t forest_expire(const struct forest *forest, const struct node *root)
{
    struct node first;
    struct node last;
    struct buffer totals = {0};
    if (!is_after_mark(forest, root, &first))
        first = *root;
    if (!is_before_mark(forest, root, &last))
        last = *root;
    read_totals(forest, &last, &totals);
    int64_t rows = DATABASE_CHANGE(
        forest->store,
        "DELETE FROM nodes WHERE run = ? AND class = ? AND parent IN (0, 1, 2, 3, 4)"
        " AND sequence BETWEEN ? AND ?",
        "iiii", forest->run, forest->class, stretch_first(&first.stretch), last.stretch.sequence);
    struct node mark = {.stretch = last.stretch};
    mark.stretch.first = -1 - stretch_first(&first.stretch);
    mark.stretch.start_ns = LESSER(first.stretch.start_ns, last.stretch.start_ns);
    mark.stretch.end_ns = GREATER(first.stretch.end_ns, last.stretch.end_ns);
    mark.stretch.dated_ns =
        GREATER(root->stretch.dated_ns, GREATER(first.stretch.dated_ns, last.stretch.dated_ns));
    mark.stretch.items = last.stretch.items_total - items_before(&first.stretch);
    mark.stretch.bytes = 0;
    node_insert(forest, &mark, (WireBytes){0}, wire_bytes(totals.bytes, totals.size));
    buffer_free(&totals);
    return rows;
}
