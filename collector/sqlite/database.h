/* The SQLite connection behind a store in a folder, for the other files in sqlite/. */
#pragma once

#include <sqlite3.h>

#include "collector/rollup/rollup.h"
#include "collector/store/backend.h"

#define DATABASE_FULL_REMEDY                                                                                 \
    "; free some of it, or give `serve` or `compact` a --max-size below the store's size"

enum {
    DATABASE_BUSY_MS = 10000
};

struct database {
    struct store base;
    sqlite3 *db;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[128];
    size_t prepared_count;
    int folder_fd; /* -1 for a temporary store */
    int version;   /* to which it is brought */
    bool has_turn;
    bool found_damage;
    bool found_full;              /* the disk had no room for its last write */
    int64_t grown_from_bytes;     /* the file's size before this write made room in it, or 0 */
    struct dictionary noted_uses; /* in this write */

    struct rollup *rollup; /* made when it is first needed */
    int64_t swept_ns;      /* when tables and runs that nothing needs were last looked for */
    int64_t cleared_ns;    /* the hour before which the cap has left nothing behind */
    int64_t least_bytes;   /* the smallest that the cap has seen the store, or 0 */
};

/* Opens a new store for writing, in a format that may be an earlier one. */
int database_create(struct store **opened, const char *folder, int version, struct error *error);

static inline struct database *database_of(struct store *store)
{
    return (struct database *)store;
}

/* Gives the statement for a string literal, with values bound. `types` has a letter for each:
 * i for an int64_t, t for text or NULL, b for WireBytes. Text and bytes are not copied. */
sqlite3_stmt *database_query(struct database *store, const char *sql, const char *types, ...);

/* For statements that were not literals. */
void database_forget_statements(struct database *store);

/* Runs any number of statements, once. */
void database_execute(struct database *store, const char *sql);

/* Moves to the next row. At the end it lets go of the statement; a caller that stops early calls
 * sqlite3_reset. */
bool database_row(struct database *store, sqlite3_stmt *statement);
WireBytes database_blob(sqlite3_stmt *row, int column);

/* The first column of the first row, or the fallback. */
int64_t database_number(struct database *store, sqlite3_stmt *statement, int64_t fallback);

/* Runs it to its end, and returns how many rows it changed. */
int64_t database_change(struct database *store, sqlite3_stmt *statement);

#define DATABASE_RUN(store, ...) database_number(store, database_query(store, __VA_ARGS__), 0)
#define DATABASE_CHANGE(store, ...) database_change(store, database_query(store, __VA_ARGS__))

/* If the last statement has met damage, says whose data was being read. */
void database_place_damage(struct database *store, const char *device, struct extent time);

/* Uses of tables are dated to this, so that they are seldom written. */
#define USE_UNIT_NS (60 * NS_PER_S)

/* Makes a few of the roll-ups that are due, and returns whether there may be more. */
bool database_roll(struct database *store, const struct store_policy *policy, int64_t now_ns,
                   struct store_tidied *tidied);

/* The members of struct backend. */
#define DATABASE_PROVIDES(name) __typeof__(*((struct backend *)0)->name) database_##name
DATABASE_PROVIDES(begin_write);
DATABASE_PROVIDES(end_write);
DATABASE_PROVIDES(put);
DATABASE_PROVIDES(begin_read);
DATABASE_PROVIDES(end_read);
DATABASE_PROVIDES(boxes);
DATABASE_PROVIDES(spells);
DATABASE_PROVIDES(rows);
DATABASE_PROVIDES(bodies);
DATABASE_PROVIDES(table);
DATABASE_PROVIDES(table_chunks);
DATABASE_PROVIDES(bytes);
DATABASE_PROVIDES(erase);
DATABASE_PROVIDES(scrub);
DATABASE_PROVIDES(tidy);
