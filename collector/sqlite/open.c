/* Opens a store in a folder, and holds its schema. */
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
#include "collector/sqlite/turns.h"

enum {
    APPLICATION_ID = 0x50464d54, /* "PFMT" */
    SMALLEST_PAGE_BYTES = 512,
};

/* Step N takes a database from version N to N + 1. A released step is never edited. */
static const char *const migrations[] = {
    /* `due_ns` is when some of a run can next be rolled up, and `puts` tells whether it has changed. */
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
    "  symbols INTEGER NOT NULL, chunks INTEGER NOT NULL, expected INTEGER, whole INTEGER NOT NULL DEFAULT 0,"
    "  dated_ns INTEGER NOT NULL, stored_ns INTEGER NOT NULL);"
    "CREATE UNIQUE INDEX unfinished_tables ON tables (run, class, first, build_id) WHERE NOT whole;"
    "CREATE UNIQUE INDEX whole_tables ON tables (build_id, source, digest) WHERE whole;"
    "CREATE TABLE chunks (owner INTEGER NOT NULL, position INTEGER NOT NULL, bytes BLOB NOT NULL,"
    "  PRIMARY KEY (owner, position));"
    "CREATE TRIGGER table_deleted AFTER DELETE ON tables BEGIN DELETE FROM chunks WHERE owner = old.id; END;"
    /* The latest date, rounded down, at which a batch of each class refers to a table. */
    "CREATE TABLE uses (key INTEGER NOT NULL, class INTEGER NOT NULL, dated_ns INTEGER NOT NULL,"
    "  PRIMARY KEY (key, class)) WITHOUT ROWID;",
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
    if (application != APPLICATION_ID && tables)
        return error_set(error, EINVAL, "%s is another program's database; give --data another folder", path);
    if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        return error_set(error, EINVAL,
                         "%s has format version %lld, and this collector knows up to %zu; upgrade it", path,
                         (long long)version, COUNT_OF(migrations));
    return (int)version;
}

static int migrate(struct database *store, const char *path, struct error *error)
{
    int result = execute(store, "BEGIN IMMEDIATE", path, error);
    int version =
        result < 0 ? result : version_of(store, path, error); /* again, now that no one else can change it */
    if (version < 0)
        return version;
    struct buffer sql = {0};
    for (size_t step = (size_t)version; step < COUNT_OF(migrations); step++)
        buffer_print(&sql, "%s", migrations[step]);
    buffer_print(&sql, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT", APPLICATION_ID,
                 COUNT_OF(migrations));
    result = execute(store, buffer_text(&sql), path, error);
    buffer_free(&sql);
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
    if (result < 0 || version == COUNT_OF(migrations))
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
    for (size_t i = 0; i < store->prepared_count; i++)
        sqlite3_finalize(store->prepared[i].statement);
    sqlite3_close(store->db);
    if (store->folder_fd >= 0)
        close(store->folder_fd);
    dictionary_free(&store->noted_uses);
    unpacker_free(&store->unpacker);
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
    .runs = database_runs,
    .batches = database_batches,
    .batch = database_batch,
    .profiles = database_profiles,
    .spans = database_spans,
    .tally = database_tally,
    .items_between = database_items_between,
    .table = database_table,
    .table_chunks = database_table_chunks,
    .bytes = database_bytes,
    .tidy = database_tidy,
};

int database_open(struct store **opened, const struct store_place *place, enum store_mode mode,
                  struct error *error)
{
    struct database *store = must_allocate(1, sizeof(*store));
    store->base.backend = &backend;
    store->folder_fd = -1;
    int result = mode == STORE_TEMPORARY ? connect_to(store, "", mode, error)
                                         : connect_in(store, place->folder, mode, error);
    if (result < 0)
        close_database(&store->base);
    *opened = result < 0 ? NULL : &store->base;
    return result;
}
