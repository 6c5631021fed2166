#include "collector/sqlite/nodes.h"

const int64_t level_ns[LEVELS] = {0, 300 * NS_PER_S, 3600 * NS_PER_S, STORE_DAY_NS / 4, STORE_DAY_NS};

struct node node_read(sqlite3_stmt *row)
{
    int64_t values[15];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = sqlite3_column_int64(row, (int)i);
    return (struct node){{values[0], values[1], values[2], values[3], values[4], values[5], values[6],
                          values[7], values[8], values[9], values[10]},
                         (int)values[11],
                         values[12],
                         values[13],
                         values[14]};
}

bool node_is_leaf(const struct node *node)
{
    return node->level <= LEVEL_KEPT && !node->detail_ns;
}

void node_insert(const struct forest *forest, struct node *node, WireBytes body)
{
    const struct stretch *stretch = &node->stretch;
    if (body.len)
        DATABASE_RUN(forest->store, "INSERT INTO bodies (bytes) VALUES (?)", "b", body);
    node->body = body.len ? sqlite3_last_insert_rowid(forest->store->db) : 0;
    node->body_bytes = (int64_t)body.len;
    DATABASE_RUN(forest->store,
                 "INSERT INTO nodes (run, class, parent, " NODE_COLUMNS ")"
                 " VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, 0), ?)",
                 "iiiiiiiiiiiiiiiii", forest->run, forest->class, stretch->first, stretch->sequence,
                 stretch->checksum, stretch->start_ns, stretch->opens_ns, stretch->end_ns, stretch->dated_ns,
                 (int64_t)stretch->time_uncertain, stretch->items, stretch->items_total, stretch->bytes,
                 (int64_t)node->level, node->detail_ns, node->body, node->body_bytes);
}

sqlite3_stmt *node_body(struct database *store, const struct node *node)
{
    sqlite3_stmt *row = database_query(store, "SELECT bytes FROM bodies WHERE id = ?", "i", node->body);
    return database_row(store, row) ? row : NULL;
}

static bool read_one(struct database *store, sqlite3_stmt *row, struct node *node)
{
    if (!database_row(store, row))
        return false;
    *node = node_read(row);
    sqlite3_reset(row);
    return true;
}

#define OF_FOREST "SELECT " NODE_COLUMNS " FROM nodes WHERE run = ?1 AND class = ?2"

bool forest_root_from(const struct forest *forest, int64_t sequence, struct node *root)
{
    return read_one(forest->store,
                    database_query(forest->store,
                                   OF_FOREST " AND parent = 0 AND sequence >= ?3 ORDER BY sequence LIMIT 1",
                                   "iii", forest->run, forest->class, sequence),
                    root);
}

bool forest_node_at(const struct forest *forest, int64_t sequence, struct node *node)
{
    return read_one(forest->store,
                    database_query(forest->store,
                                   OF_FOREST " AND parent IN (0, 1, 2, 3, 4) AND sequence = ?3"
                                             " ORDER BY level LIMIT 1",
                                   "iii", forest->run, forest->class, sequence),
                    node);
}

struct reach reach_of(const struct store_run *run, const struct store_selection *selection, int64_t grain_ns)
{
    return (struct reach){.from_ns = selection->from_ns,
                          .to_ns = selection->to_ns,
                          .latest_end_ns = LESSER(selection->to_ns, run->last_ns) + run->longest_span_ns,
                          .last = INT64_MAX,
                          .grain_ns = grain_ns};
}

static bool suits(const struct node *node, const struct reach *reach)
{
    const struct stretch *stretch = &node->stretch;
    return reach->grain_ns && reach->grain_ns % level_ns[node->level] == 0 &&
           stretch->opens_ns >= reach->from_ns && stretch->end_ns < reach->to_ns &&
           stretch->first >= reach->first && stretch->sequence <= reach->last;
}

#define IN_REACH " AND end_ns >= ?3 AND start_ns < ?4 AND sequence >= ?5 AND first BETWEEN 0 AND ?6"

static sqlite3_stmt *query_roots(const struct forest *forest, const struct reach *reach)
{
    if (forest->class == BATCH_MEASUREMENTS || reach->last != INT64_MAX)
        return database_query(forest->store, OF_FOREST IN_REACH " AND parent = 0 ORDER BY sequence", "iiiiii",
                              forest->run, forest->class, reach->from_ns, reach->to_ns, reach->first,
                              reach->last);
    return database_query(forest->store,
                          "SELECT " NODE_COLUMNS " FROM nodes INDEXED BY unrolled_by_time"
                          " WHERE run = ?1 AND class = ?2 AND class > 0" IN_REACH
                          " AND end_ns <= ?7 ORDER BY sequence",
                          "iiiiiii", forest->run, forest->class, reach->from_ns, reach->to_ns, reach->first,
                          reach->last, reach->latest_end_ns);
}

static sqlite3_stmt *query_children(const struct forest *forest, const struct reach *reach,
                                    const struct node *parent)
{
    return database_query(forest->store,
                          OF_FOREST IN_REACH " AND parent = ?7 AND sequence <= ?8 ORDER BY sequence",
                          "iiiiiiii", forest->run, forest->class, reach->from_ns, reach->to_ns,
                          GREATER(reach->first, parent->stretch.first), reach->last, (int64_t)parent->level,
                          parent->stretch.sequence);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are levels */
static void cover_rows(const struct forest *forest, const struct reach *reach, sqlite3_stmt *rows,
                       struct buffer *nodes)
{
    struct buffer found = {0};
    while (database_row(forest->store, rows))
        *BUFFER_PUSH(&found, struct node) = node_read(rows);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct node); i++) {
        const struct node *node = &BUFFER_ITEMS(&found, struct node)[i];
        if (!node_is_leaf(node) && !suits(node, reach))
            cover_rows(forest, reach, query_children(forest, reach, node), nodes);
        else if (node->stretch.opens_ns < reach->to_ns)
            *BUFFER_PUSH(nodes, struct node) = *node;
    }
    buffer_free(&found);
}

void forest_cover(const struct forest *forest, const struct reach *reach, struct buffer *nodes)
{
    cover_rows(forest, reach, query_roots(forest, reach), nodes);
}
