/* Copies a store to another folder. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/sqlite/database.h"
#include "collector/sqlite/folder.h"

static int flush(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? fd : fsync(fd);
    if (fd >= 0)
        close(fd);
    return result;
}

/* The copy has its name only once it is whole and on the disk. */
static int write_backup(struct database *store, const char *folder, const char *path, const char *draft,
                        struct error *error)
{
    if (access(path, F_OK) == 0)
        return error_set(error, EEXIST, "%s already holds a store; give a new folder", folder);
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
