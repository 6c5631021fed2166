#include "collector/sqlite/nodes.h"

#include "collector/base/box_text.h"

enum {
    NUMBER_COLUMNS = 16 /* of NODE_COLUMNS, which are all but the last */
};

const int64_t level_ns[LEVELS] = {0, 300 * NS_PER_S, 3600 * NS_PER_S, STORE_DAY_NS / 4, STORE_DAY_NS};

struct node node_read(sqlite3_stmt *row)
{
    int64_t values[NUMBER_COLUMNS];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = sqlite3_column_int64(row, (int)i);
    return (struct node){{values[0], values[1], values[2], values[3], values[4], values[5], values[6],
                          values[7], values[8], values[9], values[10]},
                         (int)values[11],
                         values[12],
                         values[13],
                         values[14],
                         (uint64_t)values[15]};
}

bool node_is_leaf(const struct node *node)
{
    return node->level <= LEVEL_KEPT && !node->detail_ns;
}

void node_insert(const struct forest *forest, struct node *node, WireBytes coverage, WireBytes body)
{
    const struct stretch *stretch = &node->stretch;
    if (body.len)
        DATABASE_RUN(forest->store, "INSERT INTO bodies (bytes) VALUES (?)", "b", body);
    node->body = body.len ? sqlite3_last_insert_rowid(forest->store->db) : 0;
    node->body_bytes = (int64_t)body.len;
    DATABASE_RUN(forest->store,
                 "INSERT INTO nodes (run, class, parent, " NODE_COLUMNS ")"
                 " VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, 0), ?, ?, ?)",
                 "iiiiiiiiiiiiiiiiiib", forest->run, forest->class, stretch->first, stretch->sequence,
                 stretch->checksum, stretch->start_ns, stretch->opens_ns, stretch->end_ns, stretch->dated_ns,
                 (int64_t)stretch->time_uncertain, stretch->items, stretch->items_total, stretch->bytes,
                 (int64_t)node->level, node->detail_ns, node->body, node->body_bytes,
                 (int64_t)node->spell_key, coverage);
}

sqlite3_stmt *node_body(struct database *store, const struct node *node)
{
    sqlite3_stmt *row = database_query(store, "SELECT bytes FROM bodies WHERE id = ?", "i", node->body);
    return database_row(store, row) ? row : NULL;
}

bool body_is_sound(WireBytes body)
{
    struct batch_header header;
    size_t at = 0;
    do {
        if (batch_check(&header, body.data + at, body.len - at, &(struct error){{0}}) < 0)
            return false;
        at += batch_bytes(&header);
    } while (at < body.len);
    return true;
}

bool node_check(struct database *store, const char *device, const struct node *node, sqlite3_stmt *body)
{
    struct extent time = extent_between(node->stretch.start_ns, node->stretch.end_ns);
    database_place_damage(store, device, time);
    if (!store->base.failed && node->body && !(body && body_is_sound(database_blob(body, 0))))
        store_fail_damaged(&store->base, device, time,
                           "its batches are gone, or do not match their checksums");
    return !store->base.failed;
}

bool chunk_check(struct database *store, WireBytes build_id, WireBytes chunk)
{
    if (!body_is_sound(chunk))
        store_fail(
            &store->base,
            "the store is damaged where it holds the symbols of build %s, for every device and time. %s",
            box_id_text(build_id).text, store->base.damage_remedy);
    return !store->base.failed;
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

void node_list_free(struct node_list *list)
{
    buffer_free(&list->nodes);
    buffer_free(&list->coverage);
    buffer_free(&list->coverage_ends);
}

WireBytes node_list_coverage(const struct node_list *list, size_t index)
{
    const size_t *ends = BUFFER_ITEMS(&list->coverage_ends, size_t);
    size_t start = index ? ends[index - 1] : 0;
    return start == ends[index] ? (WireBytes){0}
                                : wire_bytes(list->coverage.bytes + start, ends[index] - start);
}

void node_list_add(struct node_list *list, const struct node *node, WireBytes coverage)
{
    *BUFFER_PUSH(&list->nodes, struct node) = *node;
    buffer_append(&list->coverage, coverage.data, coverage.len);
    *BUFFER_PUSH(&list->coverage_ends, size_t) = list->coverage.size;
}

void node_list_read(struct node_list *list, sqlite3_stmt *row)
{
    const struct node node = node_read(row);
    node_list_add(list, &node, database_blob(row, NUMBER_COLUMNS));
}

#define IN_WINDOW " AND end_ns >= ?3 AND start_ns < ?4"

static sqlite3_stmt *query_roots(const struct forest *forest, const struct window *window, bool with_marks)
{
    if (forest->class == BATCH_MEASUREMENTS || window->from_ns == INT64_MIN)
        return database_query(
            forest->store, OF_FOREST IN_WINDOW " AND (first >= 0 OR ?5) AND parent = 0 ORDER BY sequence",
            "iiiii", forest->run, forest->class, window->from_ns, window->to_ns, (int64_t)with_marks);
    return database_query(forest->store,
                          "SELECT " NODE_COLUMNS " FROM nodes INDEXED BY unrolled_by_time"
                          " WHERE run = ?1 AND class = ?2 AND class > 0" IN_WINDOW
                          " AND (first >= 0 OR ?5) AND end_ns <= ?6 ORDER BY sequence",
                          "iiiiii", forest->run, forest->class, window->from_ns, window->to_ns,
                          (int64_t)with_marks, time_after(window->to_ns, window->run->longest_span_ns));
}

static sqlite3_stmt *query_children(const struct forest *forest, const struct window *window,
                                    const struct node *parent)
{
    return database_query(forest->store,
                          OF_FOREST IN_WINDOW
                          " AND parent = ?5 AND sequence BETWEEN ?6 AND ?7 ORDER BY sequence",
                          "iiiiiii", forest->run, forest->class, window->from_ns, window->to_ns,
                          (int64_t)parent->level, parent->stretch.first, parent->stretch.sequence);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are levels */
static void cover_rows(const struct forest *forest, const struct window *window, const struct reach *reach,
                       sqlite3_stmt *rows, struct node_list *list)
{
    struct node_list found = {0};
    while (database_row(forest->store, rows))
        node_list_read(&found, rows);
    for (size_t i = 0; i < node_list_count(&found); i++) {
        const struct node *node = node_list_at(&found, i);
        if (node_is_leaf(node) || reach_admits(reach, &node->stretch, level_ns[node->level]))
            node_list_add(list, node, node_list_coverage(&found, i));
        else
            cover_rows(forest, window, reach, query_children(forest, window, node), list);
    }
    node_list_free(&found);
}

void forest_cover(const struct forest *forest, const struct window *window, const struct reach *reach,
                  struct node_list *list)
{
    cover_rows(forest, window, reach, query_roots(forest, window, reach->with_marks), list);
}

static const struct window all_time = {.from_ns = INT64_MIN, .to_ns = INT64_MAX};

void forest_cover_all(const struct forest *forest, int64_t grain_ns, struct node_list *list)
{
    forest_cover(
        forest, &all_time,
        &(struct reach){.with_marks = true, .grain_ns = grain_ns, .from_ns = INT64_MIN, .to_ns = INT64_MAX},
        list);
}

void forest_children(const struct forest *forest, const struct node *parent, struct node_list *list)
{
    for (sqlite3_stmt *rows = query_children(forest, &all_time, parent); database_row(forest->store, rows);)
        node_list_read(list, rows);
}

void forest_sum_coverage(const struct forest *forest, const struct node *parent, struct buffer *out)
{
    struct node_list children = {0};
    struct coverage coverage = {0};
    forest_children(forest, parent, &children);
    for (size_t i = 0; i < node_list_count(&children); i++)
        coverage_add_encoded(&coverage, node_list_coverage(&children, i));
    coverage_encode(&coverage, out);
    coverage_free(&coverage);
    node_list_free(&children);
}

void forest_unroll(const struct forest *forest, const struct node *root)
{
    DATABASE_RUN(forest->store,
                 "DELETE FROM nodes WHERE run = ? AND class = 0 AND parent = 0 AND sequence = ?", "ii",
                 forest->run, root->stretch.sequence);
    DATABASE_RUN(
        forest->store,
        "UPDATE nodes SET parent = 0 WHERE run = ? AND class = 0 AND parent = ? AND sequence BETWEEN ? AND ?",
        "iiii", forest->run, (int64_t)root->level, root->stretch.first, root->stretch.sequence);
    DATABASE_RUN(forest->store, "UPDATE runs SET due_ns = 0 WHERE id = ?", "i", forest->run);
}
