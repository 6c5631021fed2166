/* The turn is an flock on the folder, which needs no room on the disk and ends with its process. */
#include "collector/sqlite/turns.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "collector/sqlite/reserve.h"
#include "common/clock.h"

#define PATIENCE_NS (DATABASE_BUSY_MS * NS_PER_MS)
#define COURTESY_NS (20 * NS_PER_MS)

enum {
    POLL_US = 250
};

/* Those who wait hold a read lock on the folder, which shuts nobody out but can be seen. */
static void show_waiting(const struct database *store, bool waiting)
{
    fcntl(store->folder_fd, F_OFD_SETLK, &(struct flock){.l_type = waiting ? F_RDLCK : F_UNLCK});
}

static bool another_waits(const struct database *store)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(store->folder_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* It polls, since flock has no time limit. Whoever waits already goes first, or a long `compact` would shut
 * ingest out. */
void turn_take(struct database *store)
{
    if (store->folder_fd < 0 || store->has_turn || store->base.failed)
        return;
    int64_t began_ns = monotonic_ns();
    while (another_waits(store) && monotonic_ns() - began_ns < COURTESY_NS)
        usleep(POLL_US);
    show_waiting(store, true);
    while (!store->base.failed && !(store->has_turn = flock(store->folder_fd, LOCK_EX | LOCK_NB) == 0)) {
        if (errno != EWOULDBLOCK)
            store_fail(&store->base, "cannot lock the store's folder: %m. Keep it on a local file system");
        else if (monotonic_ns() - began_ns > PATIENCE_NS)
            store_fail(&store->base, "the database is locked: another collector has been writing to it for "
                                     "too long; let that finish, or end it");
        else
            usleep(POLL_US);
    }
    show_waiting(store, false);
}

void turn_give_up(struct database *store)
{
    if (store->has_turn)
        flock(store->folder_fd, LOCK_UN);
    store->has_turn = false;
}

void database_begin_write(struct store *base)
{
    struct database *store = database_of(base);
    turn_take(store);
    if (store->has_turn && !reserve_fill(store))
        store_fail(base, "the disk is full, but for the store's reserve" DATABASE_FULL_REMEDY);
    DATABASE_RUN(store, "BEGIN IMMEDIATE", "");
}

void database_begin_deleting(struct database *store)
{
    turn_take(store);
    if (store->has_turn)
        reserve_draw(store);
    DATABASE_RUN(store, "BEGIN IMMEDIATE", "");
}

/* SQLite's own checkpoints are part of a commit, so they are within the turn too. */
void database_end_write(struct store *base, bool commit)
{
    struct database *store = database_of(base);
    if (commit && store->has_turn)
        reserve_pages(store);
    if (commit)
        DATABASE_RUN(store, "COMMIT", "");
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    if (store->has_turn)
        reserve_settle(store);
    turn_give_up(store);
    dictionary_free(&store->noted_uses);
}
