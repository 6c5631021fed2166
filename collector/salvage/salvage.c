#include "collector/salvage/salvage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/box_text.h"
#include "collector/ingest/submission.h"
#include "collector/salvage/mend.h"
#include "collector/salvage/rows.h"
#include "collector/sqlite/describe.h"
#include "collector/sqlite/folder.h"
#include "collector/sqlite/pages.h"
#include "collector/sqlite/schema.h"
#include "common/clock.h"
#include "common/log.h"

static int64_t size_of(const char *folder, const char *name)
{
    struct buffer path = {0};
    struct stat status;
    int result = stat(folder_path(&path, folder, name), &status);
    buffer_free(&path);
    return result < 0 ? -1 : status.st_size;
}

/* The latest writes may be in the log alone. SQLite would delete the log of an empty file. */
static void play_log(const char *folder, const char *path)
{
    sqlite3 *db = NULL;
    if (size_of(folder, DATABASE_FILE "-wal") <= 0 || size_of(folder, DATABASE_FILE) < DATABASE_PAGE_BYTES)
        return;
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK ||
        sqlite3_exec(db, "PRAGMA writable_schema = ON; PRAGMA wal_checkpoint(FULL)", NULL, NULL, NULL) !=
            SQLITE_OK)
        log_warning("the latest writes, in %s-wal, are left out: %s", path, sqlite3_errmsg(db));
    sqlite3_close(db);
}

/* A roll-up does not say when it is of, and is no use without its node. */
static void put_again(struct database *store, WireBytes body, struct unpacker *unpacker)
{
    struct submission submission = {0};
    struct buffer device = {0};
    struct unpacked batch;
    struct error error;
    const struct clock_reading reading = {.arrival_ns = clock_ns(CLOCK_REALTIME)};
    if (unpack(unpacker, body.data, body.len, &batch, &error) < 0 ||
        !(batch.body->clock->wall_ns || batch.body->clock->uptime_ns))
        return;
    if (batch_is_table(&batch.header))
        DATABASE_RUN(store,
                     "DELETE FROM nodes WHERE run = (SELECT id FROM runs WHERE device = ? AND uid = ?) AND "
                     "class = ? AND parent = 0 AND sequence = ? AND first >= 0",
                     "tbii", box_text(&device, wire_text(batch.header.device)),
                     wire_bytes(batch.header.run, sizeof(batch.header.run)), (int64_t)batch.header.class,
                     (int64_t)batch.header.sequence);
    if (submission_prepare(&submission, unpacker, body.data, body.len, &reading, &error) == 0 &&
        submission_store(&submission, &store->base, &error) == -EIO)
        store_fail(&store->base, "%s", error.text);
    submission_free(&submission);
    buffer_free(&device);
}

/* Batches whose rows are gone come in as from a file, dated by their own clocks. */
static void take_in_strays(struct database *store)
{
    struct unpacker unpacker = {0};
    database_execute(store,
                     "CREATE TABLE strays AS SELECT bytes FROM bodies WHERE id NOT IN (SELECT body FROM "
                     "nodes WHERE body IS NOT NULL)"
                     " UNION ALL SELECT bytes FROM chunks WHERE owner NOT IN (SELECT id FROM tables);"
                     "DELETE FROM bodies WHERE id NOT IN (SELECT body FROM nodes WHERE body IS NOT NULL);"
                     "DELETE FROM chunks WHERE owner NOT IN (SELECT id FROM tables)");
    for (sqlite3_stmt *rows = database_query(store, "SELECT bytes FROM strays", "");
         database_row(store, rows);)
        put_again(store, database_blob(rows, 0), &unpacker);
    database_execute(store, "DROP TABLE strays");
    unpacker_free(&unpacker);
}

/* It is one write, so a salvage that is cut short leaves an empty store. */
static int rebuild(struct raw_file *file, int version, struct database *store, struct salvaged *salvaged,
                   struct error *error)
{
    int result = store_begin_write(&store->base, error);
    if (result < 0)
        return result;
    rows_copy(file, store);
    mend_rows(store, version);
    if (version == SCHEMA_VERSION)
        describe_again(store);
    schema_migrate(store, version, SCHEMA_VERSION);
    take_in_strays(store);
    /* A table whose uses are gone is kept as if it were in use now. */
    DATABASE_RUN(store,
                 "INSERT OR IGNORE INTO uses SELECT use_key, 0, ? FROM tables WHERE use_key NOT IN (SELECT "
                 "key FROM uses)",
                 "i", time_floor(clock_ns(CLOCK_REALTIME), USE_UNIT_NS));
    salvaged->damaged = file->damaged_pages;
    salvaged->batches = DATABASE_RUN(
        store, "SELECT sum(sequence - first + 1) FROM nodes WHERE class < 2 AND parent = 0 AND first >= 0",
        "");
    return store_end_write(&store->base, store_result(&store->base, error), error);
}

static int salvage_file(struct raw_file *file, const char *path, const char *new_folder,
                        struct salvaged *salvaged, struct error *error)
{
    int version = rows_find_version(*file);
    if (!version)
        return error_set(error, EIO, "nothing of a store can be read in %s; restore a backup", path);
    struct store *target;
    int result = database_create(&target, new_folder, version, error);
    result = result < 0 ? result : rebuild(file, version, database_of(target), salvaged, error);
    store_close(target);
    return result;
}

int salvage(const char *folder, const char *new_folder, struct salvaged *salvaged, struct error *error)
{
    if (size_of(new_folder, DATABASE_FILE) >= 0)
        return error_set(error, EEXIST, "%s already holds a store; give a new folder", new_folder);
    struct buffer text = {0};
    const char *path = folder_path(&text, folder, DATABASE_FILE);
    play_log(folder, path);
    struct raw_file file = {.page_count =
                                (uint32_t)(GREATER(size_of(folder, DATABASE_FILE), 0) / DATABASE_PAGE_BYTES)};
    file.fd = open(path, O_RDONLY | O_CLOEXEC);
    int result =
        file.fd < 0
            ? error_set(error, errno,
                        "cannot read %s: %m. Give --data the folder that `serve` or `import` used", path)
            : salvage_file(&file, path, new_folder, salvaged, error);
    if (file.fd >= 0)
        close(file.fd);
    buffer_free(&text);
    return result;
}
