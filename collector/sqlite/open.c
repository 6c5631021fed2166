/* Opens a store in a folder. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/buffer.h"
#include "collector/sqlite/database.h"
#include "collector/sqlite/folder.h"
#include "collector/sqlite/pages.h"
#include "collector/sqlite/reserve.h"
#include "collector/sqlite/schema.h"
#include "collector/sqlite/turns.h"
#include "common/log.h"

enum {

    SMALLEST_PAGE_BYTES = 512,
};

/* These take hold only before the first table. The size is DATABASE_PAGE_BYTES. */
#define FILE_SETTINGS "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;"
#define WRITER_SETTINGS                                                                                      \
    "PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864;"

static const char *const settings[] = {
    [STORE_READ] = "PRAGMA cache_size = -16384",
    [STORE_WRITE] =
        "PRAGMA journal_mode = WAL;" WRITER_SETTINGS "PRAGMA synchronous = FULL; PRAGMA cache_size = -32768",
    [STORE_TIDY] = WRITER_SETTINGS "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8192",
    [STORE_TEMPORARY] = "PRAGMA cache_size = -16384",
};

static int execute(struct database *store, const char *sql, const char *path, struct error *error)
{
    if (sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        return error_set(error, EIO, "cannot set up %s: %s", path, sqlite3_errmsg(store->db));
    return 0;
}

static int cannot_open(struct database *store, const char *path, struct error *error)
{
    return error_set(error, EIO, "cannot open %s: %s. Give --data a folder that can be written", path,
                     strerror(sqlite3_system_errno(store->db)));
}

/* The database's version, or a negative errno if it is not one that this program can use. */
static int version_of(struct database *store, const char *path, struct error *error)
{
    int64_t application = DATABASE_RUN(store, "PRAGMA application_id", "");
    int64_t version = DATABASE_RUN(store, "PRAGMA user_version", "");
    int64_t tables = DATABASE_RUN(store, "SELECT count(*) FROM sqlite_schema", "");
    if (store_result(&store->base, error) < 0) {
        error_prefix(error, "cannot open %s: ", path);
        return -EIO;
    }
    if (application != SCHEMA_APPLICATION_ID && tables)
        return error_set(error, EINVAL, "%s is another program's database; give --data another folder", path);
    if (version < 0 || version > SCHEMA_VERSION)
        return error_set(error, EINVAL,
                         "%s has format version %lld, and this collector knows up to %d; upgrade it", path,
                         (long long)version, SCHEMA_VERSION);
    return (int)version;
}

/* All of it is one transaction, so one that is cut short leaves the old format whole. */
static int migrate(struct database *store, const char *path, struct error *error)
{
    int result = execute(store, "BEGIN IMMEDIATE", path, error);
    int version =
        result < 0 ? result : version_of(store, path, error); /* again, now that no one else can change it */
    if (version < 0)
        return version;
    if (version && version < SCHEMA_VERSION)
        log_info("bringing %s from format %d to %d, which reads every batch once", path, version,
                 SCHEMA_VERSION);
    schema_migrate(store, version, store->version);
    database_execute(store, "COMMIT");
    result = store_result(&store->base, error);
    if (result < 0)
        error_prefix(error, "cannot set up %s: ", path);
    return result;
}

/* A new database gets its name once it has a first page, so an empty file is always one that has lost its
 * data. */
static int create(const struct database *store, const char *path, struct error *error)
{
    struct buffer draft = {0};
    struct database first = {0};
    buffer_print(&draft, "%s" DATABASE_DRAFT_ENDING, path);
    unlink(buffer_text(&draft));
    /* The log of a database that was removed would be played into this one. */
    unlinkat(store->folder_fd, DATABASE_FILE "-wal", 0);
    unlinkat(store->folder_fd, DATABASE_FILE "-shm", 0);
    int result = 0;
    if (sqlite3_open(buffer_text(&draft), &first.db) != SQLITE_OK)
        result = cannot_open(&first, path, error);
    result = result < 0 ? result : execute(&first, FILE_SETTINGS "PRAGMA journal_mode = WAL", path, error);
    sqlite3_close(first.db);
    if (result == 0 && rename(buffer_text(&draft), path) < 0)
        result = error_set(error, errno, "cannot make %s: %m", path);
    buffer_free(&draft);
    return result;
}

/* SQLite would take an empty file for a new database, and delete its log. */
static int check_file(const char *path, struct error *error)
{
    struct stat status;
    if (access(path, R_OK) < 0 || stat(path, &status) < 0)
        return error_set(error, errno,
                         "cannot read %s: %m. Give --data the folder that `serve` or `import` used", path);
    if (status.st_size < SMALLEST_PAGE_BYTES)
        return error_set(error, EIO,
                         "the store is damaged: %s is empty, so the data of every device and time is gone. "
                         "Restore a backup, or remove the file to start anew",
                         path);
    return 0;
}

static int connect_to(struct database *store, const char *path, enum store_mode mode, struct error *error)
{
    /* A reader opens for writing too where it may, so that it can empty the log as it leaves. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &store->db, flags, pages_checking_vfs()) != SQLITE_OK)
        return cannot_open(store, path, error);
    /* The log's index keeps its blocks, so that the store still opens once the disk is full. */
    sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    sqlite3_busy_timeout(store->db, DATABASE_BUSY_MS);
    int version = version_of(store, path, error);
    if (version < 0)
        return version;
    int result = mode == STORE_TEMPORARY ? execute(store, FILE_SETTINGS, path, error) : 0;
    result = result < 0 ? result : execute(store, settings[mode], path, error);
    if (result < 0 || version == SCHEMA_VERSION)
        return result;
    turn_take(store);
    return store->base.failed ? store_result(&store->base, error) : migrate(store, path, error);
}

/* Opening may need room, for the log's index or a migration, so a writer may use the reserve for it. */
static int connect_in(struct database *store, const char *folder, enum store_mode mode, struct error *error)
{
    struct buffer path_text = {0};
    const char *path = folder_path(&path_text, folder, DATABASE_FILE);
    if (mode == STORE_WRITE)
        folder_make(folder);
    store->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mode != STORE_READ)
        turn_take(store);
    int result = store_result(&store->base, error);
    if (result == 0 && mode == STORE_WRITE && access(path, F_OK) < 0)
        result = create(store, path, error);
    result = result < 0 ? result : check_file(path, error);
    bool uses_reserve = result == 0 && store->has_turn;
    if (uses_reserve)
        reserve_draw(store);
    result = result < 0 ? result : connect_to(store, path, mode, error);
    if (uses_reserve && result == 0)
        reserve_settle(store);
    turn_give_up(store);
    buffer_free(&path_text);
    return result;
}

static void close_database(struct store *base)
{
    struct database *store = database_of(base);
    database_forget_statements(store);
    sqlite3_close(store->db);
    if (store->folder_fd >= 0)
        close(store->folder_fd);
    dictionary_free(&store->noted_uses);

    if (store->rollup)
        rollup_free(store->rollup);
    free(store->rollup);
    free(store);
}

static const struct backend backend = {
    .close = close_database,
    .begin_write = database_begin_write,
    .end_write = database_end_write,
    .put = database_put,
    .begin_read = database_begin_read,
    .end_read = database_end_read,
    .boxes = database_boxes,
    .spells = database_spells,
    .rows = database_rows,
    .bodies = database_bodies,
    .totals = database_bodies,
    .table = database_table,
    .table_chunks = database_table_chunks,
    .bytes = database_bytes,
    .erase = database_erase,
    .scrub = database_scrub,
    .tidy = database_tidy,
};

static int open_as(struct store **opened, const char *folder, enum store_mode mode, int version,
                   struct error *error)
{
    struct database *store = must_allocate(1, sizeof(*store));
    store->base.backend = &backend;
    store->base.damage_remedy = STORE_SALVAGE_REMEDY;
    store->folder_fd = -1;
    store->version = version;
    int result =
        mode == STORE_TEMPORARY ? connect_to(store, "", mode, error) : connect_in(store, folder, mode, error);
    if (result < 0)
        close_database(&store->base);
    *opened = result < 0 ? NULL : &store->base;
    return result;
}

int database_open(struct store **opened, const struct store_place *place, enum store_mode mode,
                  struct error *error)
{
    return open_as(opened, mode == STORE_TEMPORARY ? NULL : place->folder, mode, SCHEMA_VERSION, error);
}

int database_create(struct store **opened, const char *folder, int version, struct error *error)
{
    return open_as(opened, folder, STORE_WRITE, version, error);
}
