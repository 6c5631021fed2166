/* Makes roll-ups. The sum is worked out before the write begins, so ingest waits only for the rows. */
#include "collector/sqlite/nodes.h"
#include "common/log.h"

enum {
    CHILDREN_BYTES_MAX = 16 << 20,
    ROLLUPS_AT_ONCE = 64,
};

struct roller {
    struct forest forest;
    int64_t now_ns;
    int64_t settled_ns; /* what was due by then is ripe */
    int64_t received_ns;
    int64_t due_ns; /* of the earliest that is not ripe */
    int made;
};

static bool joins(const struct node *sum, const struct node *next, int level)
{
    return next->level < level && sum->spell_key == next->spell_key &&
           stretch_continues(&sum->stretch, &next->stretch, level_ns[level]) &&
           sum->body_bytes + next->body_bytes <= CHILDREN_BYTES_MAX;
}

/* Describes the longest roll-up that starts with these nodes, and returns how many it takes. A batch that
 * follows a hole stays alone, since its totals tell what happened in the hole. */
static size_t gather(const struct node *nodes, size_t count, int level, int64_t expected, struct node *sum)
{
    struct stretch *stretch = &sum->stretch;
    *sum = (struct node){.stretch = nodes->stretch,
                         .level = level,
                         .body_bytes = nodes->body_bytes,
                         .spell_key = nodes->spell_key};
    stretch->opens_ns = nodes->level ? stretch->opens_ns : stretch->end_ns;
    size_t taken = 1;
    bool is_alone = nodes->stretch.first != expected || nodes->stretch.first < 0;
    for (; !is_alone && nodes->level < level && taken < count && joins(sum, &nodes[taken], level); taken++) {
        stretch_extend(stretch, &nodes[taken].stretch);
        sum->body_bytes += nodes[taken].body_bytes;
    }
    return taken;
}

static int sum_bodies(struct database *store, const struct node *children, size_t count,
                      const struct stretch *stretch, struct buffer *out, struct error *error)
{
    int result = 0;
    rollup_begin(store->rollup, stretch->end_ns - stretch->start_ns);
    for (size_t i = 0; i < count && result == 0; i++) {
        sqlite3_stmt *row = node_body(store, &children[i]);
        WireBytes body = row ? database_blob(row, 0) : (WireBytes){0};
        result = body.len ? rollup_add(store->rollup, body.data, body.len, error)
                          : error_set(error, 0, "one of them has gone");
        sqlite3_reset(row);
    }
    return result < 0 ? result : rollup_finish(store->rollup, out, error);
}

/* Another process may have got there first, and the children are then no longer that many roots. */
static bool plant(const struct forest *forest, struct node *sum, size_t children, WireBytes body)
{
    struct database *store = forest->store;
    database_begin_write(&store->base);
    bool ours = DATABASE_CHANGE(store,
                                "UPDATE nodes SET parent = ?1 WHERE run = ?2 AND class = 0 AND parent = 0"
                                " AND sequence BETWEEN ?3 AND ?4 AND first >= ?3 AND level < ?1",
                                "iiii", (int64_t)sum->level, forest->run, sum->stretch.first,
                                sum->stretch.sequence) == (int64_t)children;
    struct buffer coverage = {0};
    if (ours) {
        forest_sum_coverage(forest, sum, &coverage);
        node_insert(forest, sum, wire_bytes(coverage.bytes, coverage.size), body);
    }
    buffer_free(&coverage);
    database_end_write(&store->base, ours);
    return ours;
}

static bool make(struct roller *roller, const struct node *children, size_t count, struct node *sum)
{
    struct database *store = roller->forest.store;
    struct buffer body = {0};
    struct error error;
    sum->detail_ns = sum->level <= LEVEL_KEPT ? roller->now_ns : 0;
    database_begin_read(&store->base);
    int result = sum_bodies(store, children, count, &sum->stretch, &body, &error);
    database_end_read(&store->base);
    if (result < 0 && !store->base.failed)
        log_warning("%zu batches are left as they are, and not rolled up: %s", count, error.text);
    bool made = result == 0 && plant(&roller->forest, sum, count, wire_bytes(body.bytes, body.size));
    buffer_free(&body);
    roller->made += made;
    return made;
}

/* A run's newest batches wait until it is quiet too: a box that drains its spool has more of that time. */
static bool is_ripe(struct roller *roller, const struct node *sum, bool newest)
{
    int64_t due_ns = time_floor(sum->stretch.dated_ns, level_ns[sum->level]) + level_ns[sum->level];
    due_ns = newest ? GREATER(due_ns, roller->received_ns) : due_ns;
    if (due_ns > roller->settled_ns)
        roller->due_ns = LESSER(roller->due_ns, due_ns);
    return due_ns <= roller->settled_ns;
}

/* Replaces roots with their roll-ups, in place, and returns how many there then are. */
static size_t roll_level(struct roller *roller, struct node *roots, size_t count, int level)
{
    size_t kept = 0;
    for (size_t i = 0, taken; i < count; i += taken) {
        struct node sum;
        taken = gather(roots + i, count - i, level, kept ? roots[kept - 1].stretch.sequence + 1 : 0, &sum);
        if (taken > 1 && roller->made < ROLLUPS_AT_ONCE && is_ripe(roller, &sum, i + taken == count) &&
            make(roller, roots + i, taken, &sum)) {
            roots[kept++] = sum;
        } else {
            memmove(roots + kept, roots + i, taken * sizeof(*roots));
            kept += taken;
        }
    }
    return kept;
}

static void roll_run(struct roller *roller)
{
    struct node_list roots = {0};
    forest_cover_all(&roller->forest, STORE_DAY_NS, &roots);
    size_t count = node_list_count(&roots);
    for (int level = 1; count && level < LEVELS; level++)
        count = roll_level(roller, node_list_at(&roots, 0), count, level);
    node_list_free(&roots);
}

bool database_roll(struct database *store, const struct store_policy *policy, int64_t now_ns,
                   struct store_tidied *tidied)
{
    struct roller roller = {.now_ns = now_ns, .settled_ns = now_ns - policy->settle_ns, .due_ns = INT64_MAX};
    sqlite3_stmt *run = database_query(
        store, "SELECT id, received_ns, puts FROM runs WHERE due_ns <= ? ORDER BY due_ns LIMIT 1", "i",
        roller.settled_ns);
    if (!database_row(store, run))
        return false;
    roller.forest = (struct forest){store, sqlite3_column_int64(run, 0), BATCH_MEASUREMENTS};
    roller.received_ns = sqlite3_column_int64(run, 1);
    int64_t puts = sqlite3_column_int64(run, 2);
    sqlite3_reset(run);
    roll_run(&roller);
    tidied->rollups += roller.made;
    if (roller.made == ROLLUPS_AT_ONCE)
        return true;
    /* A batch that came meanwhile found the run due, and left it so. */
    database_begin_write(&store->base);
    DATABASE_RUN(store, "UPDATE runs SET due_ns = nullif(iif(puts = ?2, ?3, min(?3, ?4)), ?5) WHERE id = ?1",
                 "iiiii", roller.forest.run, puts, roller.due_ns, now_ns + 1, INT64_MAX);
    database_end_write(&store->base, true);
    return true;
}
