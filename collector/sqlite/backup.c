/* Copies a store to another folder. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/sqlite/folder.h"
#include "collector/sqlite/nodes.h"

static int flush(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? fd : fsync(fd);
    if (fd >= 0)
        close(fd);
    return result;
}

static void check_nodes(struct database *store)
{
    sqlite3_stmt *rows =
        database_query(store, "SELECT " NODE_COLUMNS ", device FROM nodes LEFT JOIN runs ON id = run", "");
    while (database_row(store, rows)) {
        const struct node node = node_read(rows);
        const char *device = (const char *)sqlite3_column_text(rows, sqlite3_column_count(rows) - 1);
        sqlite3_stmt *body = node_body(store, &node);
        node_check(store, device ? device : "an unknown device", &node, body);
        sqlite3_reset(body);
    }
}

static void check_tables(struct database *store)
{
    sqlite3_stmt *rows =
        database_query(store, "SELECT bytes, build_id FROM tables CROSS JOIN chunks ON owner = id", "");
    while (database_row(store, rows))
        chunk_check(store, database_blob(rows, 1), database_blob(rows, 0));
}

/* SQLite copies a row without looking into it. */
static int check(struct database *store, struct error *error)
{
    store_begin_read(&store->base);
    check_nodes(store);
    check_tables(store);
    return store_end_read(&store->base, error);
}

/* The copy has its name only once it is whole and on the disk. */
static int write_backup(struct database *store, const char *folder, const char *path, const char *draft,
                        struct error *error)
{
    if (access(path, F_OK) == 0)
        return error_set(error, EEXIST, "%s already holds a store; give a new folder", folder);
    if (check(store, error) < 0)
        return -EIO;
    folder_make(folder);
    unlink(draft);
    DATABASE_RUN(store, "VACUUM INTO ?", "t", draft);
    int result = store_result(&store->base, error);
    if (result == 0 && (flush(draft) < 0 || rename(draft, path) < 0 || flush(folder) < 0))
        result = error_set(error, errno, "%m");
    if (result < 0) {
        error_prefix(error, "cannot write %s: ", path);
        unlink(draft);
    }
    return result;
}

int store_backup(struct store *store, const char *folder, struct error *error)
{
    struct buffer path = {0};
    struct buffer draft = {0};
    int result = write_backup(database_of(store), folder, folder_path(&path, folder, DATABASE_FILE),
                              folder_path(&draft, folder, DATABASE_FILE DATABASE_DRAFT_ENDING), error);
    buffer_free(&path);
    buffer_free(&draft);
    return result;
}
