#include "collector/salvage/mend.h"

#include "collector/base/box_text.h"
#include "collector/sqlite/nodes.h"

struct member {
    int64_t parent;
    int64_t level;
    int64_t first;
    int64_t sequence;
    bool is_leaf;
    bool goes;
    bool loses_detail;
};

/* A run's measurements, each roll-up before what it holds. */
struct family {
    struct member *members;
    size_t count;
    size_t next;
};

/* Decides about the next member and all below it, and returns how many batches they keep. A roll-up stays
 * only if all its children do, or if it can do without them. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are levels */
static int64_t settle(struct family *family)
{
    struct member *member = &family->members[family->next++];
    int64_t own = member->sequence - member->first + 1;
    int64_t kept = 0;
    while (family->next < family->count && family->members[family->next].sequence <= member->sequence &&
           family->members[family->next].level < member->level)
        kept += settle(family);
    if (!member->is_leaf && kept == own)
        return own;
    member->goes = member->level > LEVEL_KEPT;
    if (member->goes)
        return kept;
    member->loses_detail = !member->is_leaf;
    for (struct member *below = member + 1; below < family->members + family->next; below++)
        below->goes = true;
    return own;
}

#define THAT_NODE " WHERE run = ?1 AND class = 0 AND parent = ?2 AND sequence = ?3"

static void write_family(struct database *store, int64_t run, const struct family *family)
{
    const struct member *holders[LEVELS];
    size_t depth = 0;
    for (const struct member *member = family->members; member < family->members + family->count; member++) {
        if (member->goes) {
            DATABASE_RUN(store, "DELETE FROM nodes" THAT_NODE, "iii", run, member->parent, member->sequence);
            continue;
        }
        while (depth && (holders[depth - 1]->sequence < member->sequence ||
                         holders[depth - 1]->level <= member->level))
            depth--;
        int64_t parent = depth ? holders[depth - 1]->level : 0;
        if (parent != member->parent || member->loses_detail)
            DATABASE_RUN(
                store,
                "UPDATE OR REPLACE nodes SET parent = ?4, detail_ns = iif(?5, NULL, detail_ns)" THAT_NODE,
                "iiiii", run, member->parent, member->sequence, parent, (int64_t)member->loses_detail);
        holders[depth++] = member;
    }
}

static void mend_forest(struct database *store, int64_t run)
{
    struct buffer members = {0};
    sqlite3_stmt *rows =
        database_query(store,
                       "SELECT parent, level, first, sequence, level <= ? AND detail_ns IS NULL FROM nodes"
                       " WHERE run = ? AND class = 0 AND first >= 0 ORDER BY first, level DESC",
                       "ii", (int64_t)LEVEL_KEPT, run);
    while (database_row(store, rows))
        *BUFFER_PUSH(&members, struct member) = (struct member){
            sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1), sqlite3_column_int64(rows, 2),
            sqlite3_column_int64(rows, 3), .is_leaf = sqlite3_column_int(rows, 4)};
    struct family family = {BUFFER_ITEMS(&members, struct member), BUFFER_COUNT(&members, struct member), 0};
    while (family.next < family.count)
        settle(&family);
    write_family(store, run, &family);
    buffer_free(&members);
}

/* Every batch says whose it is. */
static void restore_run(struct database *store, int64_t run, int version)
{
    struct batch_header header;
    struct buffer device = {0};
    sqlite3_stmt *row = database_query(store,
                                       "SELECT bodies.bytes FROM nodes CROSS JOIN bodies ON id = body WHERE "
                                       "run = ? ORDER BY class, sequence DESC LIMIT 1",
                                       "i", run);
    WireBytes body = database_row(store, row) ? database_blob(row, 0) : (WireBytes){0};
    bool is_known = body.len && batch_peek(&header, body.data, body.len, &(struct error){{0}}) == 0;
    sqlite3_reset(row);
    if (is_known)
        DATABASE_RUN(store,
                     version == 1
                         ? "INSERT OR IGNORE INTO runs (id, device, uid, closed, last_ns, first_ns) SELECT "
                           "?1, ?2, ?3, ?4, max(end_ns), min(start_ns) FROM nodes WHERE run = ?1"
                         : "INSERT OR IGNORE INTO runs (id, device, uid, closed, last_ns) SELECT ?1, ?2, ?3, "
                           "?4, max(end_ns) FROM nodes WHERE run = ?1",
                     "itbi", run, box_text(&device, wire_text(header.device)),
                     wire_bytes(header.run, sizeof(header.run)), (int64_t)(header.flags & BATCH_CLOSING));
    buffer_free(&device);
}

void mend_rows(struct database *store, int version)
{
    DATABASE_RUN(store, "DELETE FROM nodes WHERE level NOT BETWEEN 0 AND ?", "i", (int64_t)LEVELS - 1);
    database_execute(store,
                     "UPDATE nodes SET body = NULL WHERE first < 0 AND body NOT IN (SELECT id FROM bodies);"
                     "DELETE FROM nodes WHERE body IS NOT NULL AND body NOT IN (SELECT id FROM bodies)");
    for (int64_t run = 0;
         (run = DATABASE_RUN(store, "SELECT min(run) FROM nodes WHERE run > ?", "i", run));) {
        if (!DATABASE_RUN(store, "SELECT 1 FROM runs WHERE id = ?", "i", run))
            restore_run(store, run, version);
        mend_forest(store, run);
    }
    database_execute(store,
                     "DELETE FROM nodes WHERE run NOT IN (SELECT id FROM runs);"
                     "DELETE FROM tables WHERE chunks != (SELECT count(*) FROM chunks WHERE owner = id);"
                     "UPDATE runs SET due_ns = 0");
    if (version > 1)
        database_execute(store, "DELETE FROM spells WHERE run NOT IN (SELECT id FROM runs)");
}
