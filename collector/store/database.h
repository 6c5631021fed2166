/* The SQLite connection behind a store, for the other files in store/. The first failure sticks, and later
 * statements do nothing, so a sequence of them is checked once. */
#pragma once

#include <sqlite3.h>

#include "collector/store/store.h"

struct store {
    sqlite3 *db;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[48];
    size_t prepared_count;
    bool failed;
    struct error error;
};

/* Gives the statement for a string literal, with values bound. `types` has a letter for each:
 * i for an int64_t, t for text or NULL, b for WireBytes. Text and bytes are not copied. */
sqlite3_stmt *database_query(struct store *store, const char *sql, const char *types, ...);

/* Moves to the next row. At the end it lets go of the statement; a caller that stops early calls
 * sqlite3_reset. */
bool database_row(struct store *store, sqlite3_stmt *statement);

/* The first column of the first row, or the fallback. */
int64_t database_number(struct store *store, sqlite3_stmt *statement, int64_t fallback);

#define DATABASE_RUN(store, ...) database_number(store, database_query(store, __VA_ARGS__), 0)

/* Gives the failure that has stuck, as -EIO, and clears it. */
int database_result(struct store *store, struct error *error);
