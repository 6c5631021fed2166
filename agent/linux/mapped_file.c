#include "agent/linux/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "agent/linux/files.h"
#include "common/clock.h"

/* In the order in which they are tried. */
enum route {
    BY_PATH,
    BY_PROCESS_ROOT, /* in a container or a chroot */
    BY_MAPPING,      /* deleted; needs CAP_SYS_ADMIN */
    BY_EXECUTABLE,   /* deleted, and the process's own program */
    ROUTES,
};

struct route_path {
    char text[PATH_MAX + 32];
};

static void format_route(struct route_path *path, enum route route, const struct file_key *key,
                         const struct file_user *user)
{
    if (route == BY_PATH)
        snprintf(path->text, sizeof(path->text), "%s", key->path);
    else if (route == BY_PROCESS_ROOT)
        snprintf(path->text, sizeof(path->text), "/proc/%u/root%s", user->tid, key->path);
    else if (route == BY_MAPPING)
        snprintf(path->text, sizeof(path->text), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, user->tid,
                 user->start, user->end);
    else
        snprintf(path->text, sizeof(path->text), "/proc/%u/exe", user->tid);
}

/* On overlayfs and btrfs, stat and a mapping's record give different devices for one file. A file that
 * overlayfs copied up has another inode number too, and only the mapping itself leads to it for sure. */
static bool leads_to(const char *path, enum route route, const struct file_key *key, struct stat *status)
{
    if (stat(path, status) < 0 || !S_ISREG(status->st_mode))
        return false;
    if (status->st_ino == key->inode && status->st_dev == key->device)
        return true;
    struct statfs system;
    return (status->st_ino == key->inode || route == BY_MAPPING) && statfs(path, &system) == 0 &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

static struct file_version version_of(const struct stat *status)
{
    return (struct file_version){status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec,
                                 status->st_size};
}

static int open_quietly(const char *path)
{
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    int fd = open(path, flags | O_NOATIME); /* an access time is a write to flash */
    return fd < 0 ? open(path, flags) : fd;
}

bool mapped_file_open(struct mapped_file *file, const struct file_key *key, const struct file_user *user,
                      int64_t used_ns)
{
    struct route_path path;
    struct stat status;
    struct stat root;
    for (enum route route = 0; route < ROUTES; route++) {
        format_route(&path, route, key, user);
        if (!leads_to(path.text, route, key, &status))
            continue;
        *file = (struct mapped_file){.version = version_of(&status), .by_path = route == BY_PATH};
        /* A time in the future only means that the box's clock is behind its firmware's. */
        if (file->version.modified_ns > used_ns && file->version.modified_ns <= clock_ns(CLOCK_REALTIME))
            return false;
        file->on_root_fs = stat("/", &root) == 0 && root.st_dev == status.st_dev;
        file->fd = open_quietly(path.text);
        struct stat opened;
        if (file->fd >= 0 && fstat(file->fd, &opened) == 0 && opened.st_ino == status.st_ino)
            return true;
        file_close(&file->fd);
    }
    return false;
}

bool mapped_file_changed(const struct file_key *key, uint32_t tid, struct file_version version)
{
    struct route_path path;
    struct stat status;
    for (enum route route = BY_PATH; route <= BY_PROCESS_ROOT; route++) {
        format_route(&path, route, key, &(struct file_user){.tid = tid});
        if (leads_to(path.text, route, key, &status))
            return version_of(&status).modified_ns != version.modified_ns || status.st_size != version.size;
    }
    return false;
}
