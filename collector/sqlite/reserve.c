#include "collector/sqlite/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "collector/sqlite/folder.h"
#include "collector/sqlite/pages.h"

#define RESERVE_FILE "perfmote.reserve"
#define RESERVE_STEP_BYTES ((int64_t)(256 * KIB))
#define RESERVE_MAX_BYTES ((int64_t)(64 * MIB))
#define SHORT_OF_ROOM_BYTES ((int64_t)(64 * MIB)) /* twice what the log comes to between checkpoints */

enum {
    STORE_TO_RESERVE = 8
};

static int64_t file_bytes(const struct database *store, const char *name)
{
    struct stat status;
    return fstatat(store->folder_fd, name, &status, 0) == 0 ? status.st_size : 0;
}

/* Some file systems tell no size, and a temporary store has no folder. */
static int64_t free_bytes(const struct database *store)
{
    struct statvfs disk;
    if (fstatvfs(store->folder_fd, &disk) < 0 || !disk.f_blocks)
        return INT64_MAX / 2;
    return (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
}

static int64_t wanted_bytes(const struct database *store)
{
    int64_t steps = file_bytes(store, DATABASE_FILE) / STORE_TO_RESERVE / RESERVE_STEP_BYTES + 1;
    return LESSER(steps * RESERVE_STEP_BYTES, RESERVE_MAX_BYTES);
}

static bool means_full(int code)
{
    return code == ENOSPC || code == EDQUOT;
}

/* A quota does not show in the disk's figures, so a write that has found no room counts too. */
bool reserve_is_needed(const struct database *store)
{
    return store->found_full || free_bytes(store) < wanted_bytes(store);
}

int64_t reserve_room_bytes(const struct database *store)
{
    return (store->found_full ? 0 : free_bytes(store)) + file_bytes(store, RESERVE_FILE);
}

/* Returns an errno, or 0. What root makes stays the service's to change. */
static int resize(const struct database *store, int64_t bytes)
{
    struct stat owner;
    int fd = openat(store->folder_fd, RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0640);
    if (fd < 0)
        return errno;
    int code = 0;
    if (geteuid() == 0 && fstatat(store->folder_fd, DATABASE_FILE, &owner, 0) == 0)
        code = fchown(fd, owner.st_uid, owner.st_gid) < 0 ? errno : 0;
    if (bytes > file_bytes(store, RESERVE_FILE))
        code = posix_fallocate(fd, 0, bytes);
    else if (ftruncate(fd, bytes) < 0)
        code = errno;
    close(fd);
    return code;
}

/* It takes what there is, so that no other file does. */
bool reserve_fill(struct database *store)
{
    int64_t wanted = wanted_bytes(store);
    int64_t held = file_bytes(store, RESERVE_FILE);
    if (held == wanted)
        return true;
    int64_t bytes = LESSER(wanted, held + free_bytes(store));
    return !means_full(resize(store, bytes)) && bytes == wanted;
}

void reserve_draw(struct database *store)
{
    if (reserve_is_needed(store))
        resize(store, 0);
}

static int resize_database(struct database *store, int64_t bytes)
{
    sqlite3_file *file;
    sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (bytes < file_bytes(store, DATABASE_FILE))
        return file->pMethods->xTruncate(file, bytes);
    /* Through SQLite, since closing a descriptor of its file would drop its locks. Without a chunk size it
     * ignores the hint. */
    file->pMethods->xFileControl(file, SQLITE_FCNTL_CHUNK_SIZE, &(int){DATABASE_PAGE_BYTES});
    return file->pMethods->xFileControl(file, SQLITE_FCNTL_SIZE_HINT, &(sqlite3_int64){bytes});
}

void reserve_pages(struct database *store)
{
    int64_t needed =
        DATABASE_RUN(store, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", "");
    int64_t held = file_bytes(store, DATABASE_FILE);
    if (needed <= held)
        return;
    store->grown_from_bytes = held;
    if (resize_database(store, needed) != SQLITE_OK) {
        store->found_full = true;
        store_fail(&store->base, "the disk is full" DATABASE_FULL_REMEDY);
    }
}

/* A query that is under way may keep the log from being emptied, and is not waited for. */
void reserve_settle(struct database *store)
{
    if (store->base.failed && store->found_full && store->grown_from_bytes)
        resize_database(store, store->grown_from_bytes);
    store->grown_from_bytes = 0;
    if (store->found_full || free_bytes(store) < SHORT_OF_ROOM_BYTES) {
        sqlite3_busy_timeout(store->db, 0);
        sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        sqlite3_busy_timeout(store->db, DATABASE_BUSY_MS);
    }
    store->found_full = !reserve_fill(store) || (store->found_full && store->base.failed);
}
