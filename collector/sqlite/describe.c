#include "collector/sqlite/describe.h"

#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/sqlite/spells.h"

#define UNKNOWN_DESCRIPTION                                                                                  \
    "{\"labels\":{},\"arch\":\"\",\"kernel\":\"\",\"agent_version\":\"\",\"limitations\":[]}"

struct describer {
    struct forest forest;
    bool is_format_1;
    struct buffer description; /* of the run as a whole */
    int64_t longest_span_ns;
    struct coverage events; /* that the run has sampled, without their time */
};

static const WireBatch *next_part(struct database *store, WireBytes *body)
{
    struct unpacked batch;
    if (!body->len || unpack(&store->base.unpacker, body->data, body->len, &batch, &(struct error){{0}}) < 0)
        return NULL;
    *body = wire_bytes(body->data + batch_bytes(&batch.header), body->len - batch_bytes(&batch.header));
    return batch.body;
}

static void cover_whole(const struct describer *describer, const struct stretch *stretch, WireBytes body,
                        struct coverage *coverage)
{
    struct buffer event = {0};
    for (uint32_t i = 0; i < coverage_count(&describer->events); i++)
        coverage_add_interval(coverage, coverage_stream(&describer->events, i), (struct interval){0});
    for (const WireBatch *part; (part = next_part(describer->forest.store, &body));) {
        if (part->n_readings)
            coverage_add_interval(coverage, (struct stream){STREAM_COUNTERS, ""}, (struct interval){0});
        if (part->profile)
            coverage_add_interval(coverage,
                                  (struct stream){STREAM_SAMPLES, box_text(&event, part->profile->event)},
                                  (struct interval){0});
    }
    coverage_add_interval(
        coverage, (struct stream){STREAM_EVERY, ""},
        (struct interval){stretch->end_ns - stretch->start_ns, stretch->end_ns, stretch->end_ns});
    buffer_free(&event);
}

static uint64_t describe_batch(const struct describer *describer, const struct node *node,
                               const WireBatch *batch, struct coverage *coverage)
{
    const struct forest *forest = &describer->forest;
    struct box_account box = box_account_read(batch->device);
    uint64_t key =
        spell_note(forest, box.description, &node->stretch, node->stretch.end_ns - node->stretch.start_ns);
    spell_note_hardware(forest->store, forest->run, box.hardware);
    if (forest->class == BATCH_MEASUREMENTS)
        coverage_add_batch(coverage, batch);
    free(box.description);
    return key;
}

/* A damaged batch is described as its run is, and fails the queries that need it. */
static uint64_t describe_leaf(struct describer *describer, const struct node *node, struct buffer *encoded)
{
    struct database *store = describer->forest.store;
    struct coverage coverage = {0};
    sqlite3_stmt *row = node_body(store, node);
    WireBytes body = row ? database_blob(row, 0) : (WireBytes){0};
    const WireBatch *batch = next_part(store, &body);
    uint64_t key = node->spell_key;
    /* A spell that is still there may have labels from a token, which its batches lack. */
    bool has_spell =
        DATABASE_RUN(store, "SELECT 1 FROM spells WHERE run = ? AND key = ? AND time_uncertain = ?", "iii",
                     describer->forest.run, (int64_t)key, (int64_t)node->stretch.time_uncertain);
    if (!has_spell && batch && !node->level) {
        key = describe_batch(describer, node, batch, &coverage);
    } else if (!has_spell) {
        key = spell_note(&describer->forest, buffer_text(&describer->description), &node->stretch,
                         describer->longest_span_ns);
        cover_whole(describer, &node->stretch, body, &coverage);
    }
    sqlite3_reset(row);
    coverage_encode(&coverage, encoded);
    coverage_free(&coverage);
    return key;
}

/* Returns the key of its spell, or 0 for a roll-up of several. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are levels */
static uint64_t describe_node(struct describer *describer, const struct node *node, int64_t parent)
{
    const struct forest *forest = &describer->forest;
    struct buffer coverage = {0};
    struct node_list children = {0};
    uint64_t key = 0;
    if (node_is_leaf(node)) {
        key = describe_leaf(describer, node, &coverage);
    } else {
        forest_children(forest, node, &children);
        for (size_t i = 0; i < node_list_count(&children); i++) {
            uint64_t child = describe_node(describer, node_list_at(&children, i), node->level);
            key = !i || child == key ? child : 0;
        }
        forest_sum_coverage(forest, node, &coverage);
    }
    DATABASE_RUN(forest->store,
                 "UPDATE nodes SET spell = ?, coverage = iif(?, ?, coverage) WHERE run = ? AND class = ? AND "
                 "parent = ? AND sequence = ?",
                 "iibiiii", (int64_t)key, (int64_t)describer->is_format_1,
                 wire_bytes(coverage.bytes, coverage.size), forest->run, forest->class, parent,
                 node->stretch.sequence);
    node_list_free(&children);
    buffer_free(&coverage);
    return key;
}

static void split_mixed_rollups(const struct forest *forest)
{
    for (int level = LEVELS - 1; level > 0; level--) {
        struct node_list roots = {0};
        forest_cover_all(forest, STORE_DAY_NS, &roots);
        for (size_t i = 0; i < node_list_count(&roots); i++)
            if (node_list_at(&roots, i)->level == level && !node_list_at(&roots, i)->spell_key)
                forest_unroll(forest, node_list_at(&roots, i));
        node_list_free(&roots);
    }
}

static void describe_run(struct describer *describer)
{
    struct forest *forest = &describer->forest;
    for (forest->class = BATCH_MEASUREMENTS; forest->class <= BATCH_EVENTS; forest->class ++) {
        struct node_list roots = {0};
        forest_cover_all(forest, STORE_DAY_NS, &roots);
        for (size_t i = 0; i < node_list_count(&roots); i++)
            if (node_list_at(&roots, i)->stretch.first >= 0)
                describe_node(describer, node_list_at(&roots, i), 0);
        node_list_free(&roots);
    }
    forest->class = BATCH_MEASUREMENTS;
    split_mixed_rollups(forest);
}

/* Takes a statement that gives each run's id, description and longest span. */
static void describe_runs(struct database *store, sqlite3_stmt *runs, bool is_format_1)
{
    while (database_row(store, runs)) {
        struct describer describer = {.forest = {store, sqlite3_column_int64(runs, 0), 0},
                                      .is_format_1 = is_format_1,
                                      .longest_span_ns = sqlite3_column_int64(runs, 2)};
        const char *description = (const char *)sqlite3_column_text(runs, 1);
        buffer_print(&describer.description, "%s", description ? description : UNKNOWN_DESCRIPTION);
        sqlite3_stmt *events = is_format_1
                                   ? database_query(store, "SELECT event FROM run_events WHERE run = ?", "i",
                                                    describer.forest.run)
                                   : NULL;
        while (database_row(store, events))
            coverage_add_interval(
                &describer.events,
                (struct stream){STREAM_SAMPLES, (const char *)sqlite3_column_text(events, 0)},
                (struct interval){0});
        describe_run(&describer);
        coverage_free(&describer.events);
        buffer_free(&describer.description);
    }
}

void describe_format_1(struct database *store)
{
    describe_runs(store,
                  database_query(store, "SELECT id, description, longest_span_ns FROM runs ORDER BY id", ""),
                  true);
}

void describe_again(struct database *store)
{
    describe_runs(
        store,
        database_query(store,
                       "SELECT id, (SELECT description FROM spells WHERE run = id ORDER BY last_ns DESC),"
                       " (SELECT max(longest_span_ns) FROM spells WHERE run = id) FROM runs ORDER BY id",
                       ""),
        false);
}
