/* The index of a run's batches, which is a forest. A node is a batch, or a roll-up of nodes that follow one
 * another with no gap in their sequence numbers. So a batch that comes late is never within a roll-up that
 * exists, one that comes again always is, and no roll-up changes once it is made.
 *
 * The roots cover each stored sequence number once. A node's `parent` is the level of the roll-up that holds
 * it, or 0 for a root. Only measurements are rolled up. */
#pragma once

#include "collector/sqlite/database.h"

enum {
    LEVELS = 5,
    LEVEL_KEPT = 2, /* the finest that outlasts the time for which detail is kept */
};

/* The batches of a roll-up end within one multiple of its level's length. Level 0 is a batch. */
extern const int64_t level_ns[LEVELS];

struct node {
    struct stretch stretch;
    int level;
    int64_t detail_ns; /* when a roll-up that is yet to lose its children was made; else 0 */
    int64_t body;      /* 0 for none */
    int64_t body_bytes;
    uint64_t spell_key;
};

/* One class of one run. */
struct forest {
    struct database *store;
    int64_t run;
    int64_t class;
};

#define NODE_COLUMNS                                                                                         \
    "first, sequence, checksum, start_ns, opens_ns, end_ns, dated_ns, time_uncertain, items, items_total,"   \
    " bytes, level, detail_ns, body, body_bytes, spell, coverage"

/* Reads NODE_COLUMNS from the start of a row. */
struct node node_read(sqlite3_stmt *row);
bool node_is_leaf(const struct node *node);

/* Stores the body, if there is one, and the node as a root. */
void node_insert(const struct forest *forest, struct node *node, WireBytes coverage, WireBytes body);

/* Gives the statement whose first column is the body, to be reset after use; or NULL. */
sqlite3_stmt *node_body(struct database *store, const struct node *node);

/* Takes what node_body has given, and fails the store unless that is what was stored. */
bool node_check(struct database *store, const char *device, const struct node *node, sqlite3_stmt *body);

/* The same for a chunk of a table. */
bool chunk_check(struct database *store, WireBytes build_id, WireBytes chunk);

/* Whether it is one or more batches whose checksums hold. */
bool body_is_sound(WireBytes body);

/* The first root that ends at or after a sequence number. */
bool forest_root_from(const struct forest *forest, int64_t sequence, struct node *root);

/* The finest node that ends at a sequence number. */
bool forest_node_at(const struct forest *forest, int64_t sequence, struct node *node);

/* Nodes, with the time that each covers. Zero-initialised, it is empty. */
struct node_list {
    struct buffer nodes;
    struct buffer coverage;
    struct buffer coverage_ends;
};

void node_list_free(struct node_list *list);
WireBytes node_list_coverage(const struct node_list *list, size_t index);

static inline size_t node_list_count(const struct node_list *list)
{
    return BUFFER_COUNT(&list->nodes, struct node);
}

static inline struct node *node_list_at(const struct node_list *list, size_t index)
{
    return &BUFFER_ITEMS(&list->nodes, struct node)[index];
}

/* Appends a row that starts with NODE_COLUMNS. */
void node_list_read(struct node_list *list, sqlite3_stmt *row);
void node_list_add(struct node_list *list, const struct node *node, WireBytes coverage);

/* Appends the fewest nodes that hold the window's batches, in the order of the sequence. */
void forest_cover(const struct forest *forest, const struct window *window, const struct reach *reach,
                  struct node_list *list);

/* The same for all of them, and the marks. */
void forest_cover_all(const struct forest *forest, int64_t grain_ns, struct node_list *list);

/* Appends a roll-up's. */
void forest_children(const struct forest *forest, const struct node *parent, struct node_list *list);

/* Appends the time that its children cover. */
void forest_sum_coverage(const struct forest *forest, const struct node *parent, struct buffer *out);

/* Makes the roll-up's children roots, and deletes it. It is a root. */
void forest_unroll(const struct forest *forest, const struct node *root);
