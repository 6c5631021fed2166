#include "collector/sqlite/database.h"

#include <stdarg.h>

#include "collector/base/account.h"
#include "collector/sqlite/folder.h"

enum {
    INSTRUCTIONS_A_CHECK = 10000
};

static void fail(struct database *store)
{
    int code = sqlite3_errcode(store->db);
    const char *remedy = "";
    if (code == SQLITE_FULL)
        remedy = DATABASE_FULL_REMEDY;
    if (code == SQLITE_IOERR) /* which is also what a quota gives */
        remedy = "; see that the disk has room and can be written";
    store->found_full |= code == SQLITE_FULL || code == SQLITE_IOERR;
    store->found_damage = !store->base.failed && (code == SQLITE_CORRUPT || code == SQLITE_NOTADB);
    if (store->found_damage)
        store_fail(&store->base,
                   "the store is damaged, in a part that tells what it holds of every device and time. %s",
                   store->base.damage_remedy);
    else
        store_fail(&store->base, "the database failed: %s%s", sqlite3_errmsg(store->db), remedy);
}

void database_place_damage(struct database *store, const char *device, struct extent time)
{
    if (store->base.failed && store->found_damage)
        store_fail_damaged(&store->base, device, time, "a page of " DATABASE_FILE " cannot be read");
    store->found_damage = false;
}

static int has_to_stop(void *unused)
{
    (void)unused;
    return !account_allows(0);
}

static sqlite3_stmt *prepare(struct database *store, const char *sql)
{
    for (size_t i = 0; i < store->prepared_count; i++)
        if (store->prepared[i].sql == sql)
            return store->prepared[i].statement;
    /* One statement may search for long, and a query that has to stop should not wait for it. */
    if (!store->prepared_count)
        sqlite3_progress_handler(store->db, INSTRUCTIONS_A_CHECK, has_to_stop, NULL);
    sqlite3_stmt *statement = NULL;
    if (store->prepared_count == COUNT_OF(store->prepared) ||
        sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
        fail(store);
        return NULL;
    }
    store->prepared[store->prepared_count].sql = sql;
    store->prepared[store->prepared_count++].statement = statement;
    return statement;
}

sqlite3_stmt *database_query(struct database *store, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = store->base.failed ? NULL : prepare(store, sql);
    va_list values;
    va_start(values, types);
    for (int i = 0; statement && types[i]; i++) {
        if (types[i] == 'i') {
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        } else if (types[i] == 't') {
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        } else {
            WireBytes bytes = va_arg(values, WireBytes);
            sqlite3_bind_blob(statement, i + 1, bytes.data, (int)bytes.len, SQLITE_STATIC);
        }
    }
    va_end(values);
    return statement;
}

void database_forget_statements(struct database *store)
{
    while (store->prepared_count)
        sqlite3_finalize(store->prepared[--store->prepared_count].statement);
}

void database_execute(struct database *store, const char *sql)
{
    if (!store->base.failed && sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail(store);
}

bool database_row(struct database *store, sqlite3_stmt *statement)
{
    account_hold();
    int result = statement && !store->base.failed ? sqlite3_step(statement) : SQLITE_DONE;
    account_resume();
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        fail(store);
    sqlite3_reset(statement);
    return false;
}

int64_t database_number(struct database *store, sqlite3_stmt *statement, int64_t fallback)
{
    if (!database_row(store, statement))
        return fallback;
    int64_t number =
        sqlite3_column_type(statement, 0) == SQLITE_NULL ? fallback : sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return number;
}

int64_t database_change(struct database *store, sqlite3_stmt *statement)
{
    while (database_row(store, statement))
        continue;
    return store->base.failed ? 0 : sqlite3_changes(store->db);
}

WireBytes database_blob(sqlite3_stmt *row, int column)
{
    const void *bytes = sqlite3_column_blob(row, column);
    return wire_bytes(bytes, (size_t)sqlite3_column_bytes(row, column));
}
