#include "collector/sqlite/schema.h"

#include <stdio.h>

#include "collector/sqlite/describe.h"

/* Step N takes a database from version N to N + 1. A released step is never edited. */
static const struct {
    const char *sql;
    void (*work)(struct database *store); /* may be NULL */
    const char *closing_sql;
} steps[SCHEMA_VERSION] = {
    {/* `due_ns` is when some of a run can next be rolled up, and `puts` tells whether it has changed. */
     "CREATE TABLE runs ("
     "  id INTEGER PRIMARY KEY, device TEXT NOT NULL, uid BLOB NOT NULL, description TEXT,"
     "  first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL, longest_span_ns INTEGER NOT NULL DEFAULT 0,"
     "  received_ns INTEGER NOT NULL DEFAULT 0, closed INTEGER NOT NULL DEFAULT 0,"
     "  time_uncertain INTEGER NOT NULL DEFAULT 0, due_ns INTEGER, puts INTEGER NOT NULL DEFAULT 0,"
     "  UNIQUE (device, uid));"
     "CREATE INDEX runs_by_due ON runs (due_ns) WHERE due_ns IS NOT NULL;"
     "CREATE TABLE run_events (run INTEGER NOT NULL, event TEXT NOT NULL,"
     " PRIMARY KEY (run, event)) WITHOUT ROWID;"
     /* Bodies are appended in the order of arrival, apart from the rows that are searched. */
     "CREATE TABLE bodies (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
     /* See nodes.h. */
     "CREATE TABLE nodes ("
     "  run INTEGER NOT NULL, class INTEGER NOT NULL, parent INTEGER NOT NULL, sequence INTEGER NOT NULL,"
     "  first INTEGER NOT NULL, level INTEGER NOT NULL, checksum INTEGER NOT NULL,"
     "  start_ns INTEGER NOT NULL, opens_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
     "  dated_ns INTEGER NOT NULL, detail_ns INTEGER, time_uncertain INTEGER NOT NULL,"
     "  items INTEGER NOT NULL, items_total INTEGER NOT NULL, bytes INTEGER NOT NULL,"
     "  body INTEGER, body_bytes INTEGER NOT NULL,"
     "  PRIMARY KEY (run, class, parent, sequence)) WITHOUT ROWID;"
     "CREATE INDEX unrolled_by_time ON nodes (run, class, end_ns) WHERE class > 0;"
     "CREATE INDEX roots_by_age ON nodes (class, dated_ns) WHERE parent = 0 AND first >= 0;"
     "CREATE INDEX detail_by_age ON nodes (detail_ns) WHERE detail_ns IS NOT NULL;"
     "CREATE TRIGGER node_deleted AFTER DELETE ON nodes BEGIN DELETE FROM bodies WHERE id = old.body; END;"
     /* Symbol tables and BPF programs' tables. `first` is the sequence number of the first chunk. */
     "CREATE TABLE tables ("
     "  id INTEGER PRIMARY KEY, build_id BLOB NOT NULL, use_key INTEGER NOT NULL, source INTEGER NOT NULL,"
     "  run INTEGER NOT NULL, class INTEGER NOT NULL, first INTEGER NOT NULL, digest INTEGER NOT NULL,"
     "  symbols INTEGER NOT NULL, chunks INTEGER NOT NULL, expected INTEGER, whole INTEGER NOT NULL DEFAULT "
     "0,"
     "  dated_ns INTEGER NOT NULL, stored_ns INTEGER NOT NULL);"
     "CREATE UNIQUE INDEX unfinished_tables ON tables (run, class, first, build_id) WHERE NOT whole;"
     "CREATE UNIQUE INDEX whole_tables ON tables (build_id, source, digest) WHERE whole;"
     "CREATE TABLE chunks (owner INTEGER NOT NULL, position INTEGER NOT NULL, bytes BLOB NOT NULL,"
     "  PRIMARY KEY (owner, position));"
     "CREATE TRIGGER table_deleted AFTER DELETE ON tables BEGIN DELETE FROM chunks WHERE owner = old.id; END;"
     /* The latest date, rounded down, at which a batch of each class refers to a table. */
     "CREATE TABLE uses (key INTEGER NOT NULL, class INTEGER NOT NULL, dated_ns INTEGER NOT NULL,"
     "  PRIMARY KEY (key, class)) WITHOUT ROWID;",
     NULL, ""},
    {/* See box_account.h and roster.h. */
     "ALTER TABLE runs ADD COLUMN hardware TEXT NOT NULL DEFAULT '';"
     "CREATE INDEX runs_by_box ON runs (device, hardware);"
     "CREATE TABLE spells ("
     "  run INTEGER NOT NULL, key INTEGER NOT NULL, time_uncertain INTEGER NOT NULL, first_ns INTEGER NOT "
     "NULL,"
     "  last_ns INTEGER NOT NULL, longest_span_ns INTEGER NOT NULL, first_sequence INTEGER NOT NULL,"
     "  last_sequence INTEGER NOT NULL, description TEXT NOT NULL,"
     "  PRIMARY KEY (run, key, time_uncertain)) WITHOUT ROWID;"
     "ALTER TABLE nodes ADD COLUMN spell INTEGER NOT NULL DEFAULT 0;"
     "ALTER TABLE nodes ADD COLUMN coverage BLOB;",
     describe_format_1,
     "DROP TABLE run_events;"
     "ALTER TABLE runs DROP COLUMN description; ALTER TABLE runs DROP COLUMN first_ns;"
     "ALTER TABLE runs DROP COLUMN longest_span_ns; ALTER TABLE runs DROP COLUMN time_uncertain;"},
};

void schema_migrate(struct database *store, int from, int to)
{
    char versions[96];
    for (int step = from; step < to; step++) {
        database_execute(store, steps[step].sql);
        if (steps[step].work)
            steps[step].work(store);
        database_execute(store, steps[step].closing_sql);
    }
    snprintf(versions, sizeof(versions), "PRAGMA application_id = %d; PRAGMA user_version = %d",
             SCHEMA_APPLICATION_ID, to);
    database_execute(store, versions);
}
