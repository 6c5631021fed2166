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
};

/* One class of one run. */
struct forest {
    struct database *store;
    int64_t run;
    int64_t class;
};

#define NODE_COLUMNS                                                                                         \
    "first, sequence, checksum, start_ns, opens_ns, end_ns, dated_ns, time_uncertain, items, items_total,"   \
    " bytes, level, detail_ns, body, body_bytes"

/* Reads NODE_COLUMNS from the start of a row. */
struct node node_read(sqlite3_stmt *row);
bool node_is_leaf(const struct node *node);

/* Stores the body, if there is one, and the node as a root. */
void node_insert(const struct forest *forest, struct node *node, WireBytes body);

/* Gives the statement whose first column is the body, to be reset after use; or NULL. */
sqlite3_stmt *node_body(struct database *store, const struct node *node);

/* The first root that ends at or after a sequence number. */
bool forest_root_from(const struct forest *forest, int64_t sequence, struct node *root);

/* The finest node that ends at a sequence number. */
bool forest_node_at(const struct forest *forest, int64_t sequence, struct node *node);

/* Which batches are wanted, and how coarse the nodes that stand for them may be. */
struct reach {
    int64_t from_ns;
    int64_t to_ns;
    int64_t latest_end_ns; /* lets an index stop, however much is stored after the range */
    int64_t first;
    int64_t last;
    int64_t grain_ns;
};

#define REACH_ALL ((struct reach){INT64_MIN, INT64_MAX, INT64_MAX, 0, INT64_MAX, STORE_DAY_NS})

struct reach reach_of(const struct store_run *run, const struct store_selection *selection, int64_t grain_ns);

/* Appends the fewest nodes that hold those batches, in the order of the sequence. */
void forest_cover(const struct forest *forest, const struct reach *reach, struct buffer *nodes);
