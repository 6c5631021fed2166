/* Opens a store, and holds its schema. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/buffer.h"
#include "collector/store/database.h"

#define FILE_NAME "perfmote.db"

enum {
    APPLICATION_ID = 0x50464d54, /* "PFMT" */
    BUSY_TIMEOUT_MS = 10000,
};

/* Step N takes a database from version N to N + 1. A released step is never edited. */
static const char *const migrations[] = {
    "CREATE TABLE runs ("
    "  id INTEGER PRIMARY KEY, device TEXT NOT NULL, uid BLOB NOT NULL, description TEXT,"
    "  first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL, longest_span_ns INTEGER NOT NULL DEFAULT 0,"
    "  received_ns INTEGER NOT NULL DEFAULT 0, closed INTEGER NOT NULL DEFAULT 0,"
    "  time_uncertain INTEGER NOT NULL DEFAULT 0, UNIQUE (device, uid));"
    /* Bodies are appended in the order of arrival, apart from the rows that are searched. */
    "CREATE TABLE bodies (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
    "CREATE TABLE batches ("
    "  run INTEGER NOT NULL, class INTEGER NOT NULL, sequence INTEGER NOT NULL, checksum INTEGER NOT NULL,"
    "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, time_uncertain INTEGER NOT NULL,"
    "  items INTEGER NOT NULL, items_total INTEGER NOT NULL, bytes INTEGER NOT NULL, body INTEGER,"
    "  PRIMARY KEY (run, class, sequence)) WITHOUT ROWID;"
    "CREATE INDEX batches_by_time ON batches (run, class, end_ns);"
    /* Tables whose chunks are still arriving; `first` is the sequence number of the first chunk. */
    "CREATE TABLE partial_tables ("
    "  run INTEGER NOT NULL, class INTEGER NOT NULL, first INTEGER NOT NULL, build_id BLOB NOT NULL,"
    "  digest INTEGER NOT NULL,"
    "  symbols INTEGER NOT NULL, chunks INTEGER NOT NULL, expected INTEGER,"
    "  PRIMARY KEY (run, class, first, build_id)) WITHOUT ROWID;"
    "CREATE TABLE symbol_tables ("
    "  build_id BLOB NOT NULL, digest INTEGER NOT NULL, source INTEGER NOT NULL, symbols INTEGER NOT NULL,"
    "  run INTEGER NOT NULL, class INTEGER NOT NULL, first INTEGER NOT NULL, chunks INTEGER NOT NULL,"
    "  PRIMARY KEY (build_id, source, digest)) WITHOUT ROWID;",
};

static int execute(struct store *store, const char *sql, const char *path, struct error *error)
{
    if (sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        return error_set(error, EIO, "cannot set up %s: %s", path, sqlite3_errmsg(store->db));
    return 0;
}

/* The database's version, or a negative errno if it is not one that this program can use. */
static int version_of(struct store *store, const char *path, struct error *error)
{
    int64_t application = DATABASE_RUN(store, "PRAGMA application_id", "");
    int64_t version = DATABASE_RUN(store, "PRAGMA user_version", "");
    int64_t tables = DATABASE_RUN(store, "SELECT count(*) FROM sqlite_schema", "");
    if (database_result(store, error) < 0) {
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

static int migrate(struct store *store, const char *path, struct error *error)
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

static void make_folders(const char *folder)
{
    struct buffer path = {0};
    for (const char *at = folder; *at; at++) {
        buffer_append(&path, at, 1);
        if (at[1] == '/' || !at[1])
            mkdir(buffer_text(&path), 0750);
    }
    buffer_free(&path);
}

static int connect_to(struct store *store, const char *path, enum store_mode mode, struct error *error)
{
    if (mode == STORE_READ && access(path, R_OK) < 0)
        return error_set(error, errno,
                         "cannot read %s: %m. Give --data the folder that `serve` or `import` used", path);
    /* A reader opens for writing too where it may, so that it can empty the log as it leaves. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (mode == STORE_READ ? 0 : SQLITE_OPEN_CREATE);
    if (sqlite3_open_v2(path, &store->db, flags, NULL) != SQLITE_OK)
        return error_set(error, EIO, "cannot open %s: %s. Give --data a folder that can be written", path,
                         strerror(sqlite3_system_errno(store->db)));
    /* The log's index keeps its blocks, so that the store still opens once the disk is full. */
    sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
    int version = version_of(store, path, error);
    if (version < 0)
        return version;
    const char *settings = mode == STORE_WRITE
                               ? "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;"
                                 "PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;"
                                 "PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864"
                               : "PRAGMA cache_size = -16384";
    int result = execute(store, settings, path, error);
    return result < 0 || version == COUNT_OF(migrations) ? result : migrate(store, path, error);
}

int store_open(struct store **store, const char *folder, enum store_mode mode, struct error *error)
{
    struct buffer path = {0};
    if (mode == STORE_WRITE)
        make_folders(folder);
    if (mode != STORE_TEMPORARY) /* SQLite would read a name that starts with "file:" as a URI */
        buffer_print(&path, "%s%s/" FILE_NAME, strncmp(folder, "file:", 5) == 0 ? "./" : "", folder);
    *store = must_allocate(1, sizeof(**store));
    int result = connect_to(*store, buffer_text(&path), mode, error);
    buffer_free(&path);
    if (result < 0) {
        store_close(*store);
        *store = NULL;
    }
    return result;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->prepared_count; i++)
        sqlite3_finalize(store->prepared[i].statement);
    sqlite3_close(store->db);
    free(store);
}
