#include "agent/files/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "agent/linux/mounts.h"
#include "agent/linux/procfs.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/text.h"

#define DELETED " (deleted)"

/* In the order in which they are tried. */
enum route {
    BY_PATH,
    BY_LAYER,          /* where the root is an overlay */
    BY_OWN_ROOT,       /* in a container or a chroot */
    BY_MAPPING,        /* deleted; needs CAP_SYS_ADMIN */
    BY_EXECUTABLE,     /* deleted, and the process's own program */
    BY_RELATIVES_ROOT, /* one route for each relative */
    BY_PATH_LOOSELY = BY_RELATIVES_ROOT + COUNT_OF(((struct file_user *)0)->relatives),
    ROUTES,
};

struct way {
    const struct file_key *key;
    const struct file_user *user;
    char path[PATH_MAX + 32];
};

bool mapping_record_is_file(const struct mapping_record *mapping)
{
    const char *path = mapping->path;
    return mapping->inode && path[0] == '/' && !text_after(path, "/anon_hugepage") &&
           !text_after(path, "/dev/zero") && !text_after(path, "/SYSV");
}

size_t mapping_record_path_bytes(const struct mapping_record *mapping)
{
    size_t size = strlen(mapping->path);
    if (size > strlen(DELETED) && strcmp(mapping->path + size - strlen(DELETED), DELETED) == 0)
        size -= strlen(DELETED);
    return size;
}

/* map_files wants the exact range, and the loader trims a mapping after its record was written. */
static bool look_for_mapping(void *context, const struct mapping_record *mapping)
{
    struct way *way = context;
    const char *rest = text_after(mapping->path, way->key->path);
    if (!rest || (*rest && *rest != ' ')) /* " (deleted)" may follow */
        return true;
    snprintf(way->path, sizeof(way->path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, way->user->tid,
             mapping->start, mapping->start + mapping->size);
    return mapping->inode != way->key->inode;
}

static bool is_in_folder(struct way *way, const char *folder)
{
    struct stat status;
    snprintf(way->path, sizeof(way->path), "%s%s", folder, way->key->path);
    return stat(way->path, &status) == 0 && status.st_ino == way->key->inode &&
           status.st_dev == way->key->device;
}

/* A mapping is of the file in one layer, and stays so when a write copies that file up. The overlay then
 * shows other content under the old inode number, so only the layers themselves tell the two apart. Firmware
 * moves the lower one after mounting, as to /rom, so that is known by its device. */
static void look_in_layers(struct way *way)
{
    struct statfs root;
    if (statfs("/", &root) < 0 || root.f_type != OVERLAYFS_SUPER_MAGIC)
        return;
    struct lines lines;
    bool found = false;
    mounts_open(&lines);
    for (struct mount mount; !found && mounts_next(&lines, &mount);) {
        if (strcmp(mount.point, "/") == 0) {
            const char *upper = mount_take_option(&mount, "upperdir=");
            found = upper && is_in_folder(way, upper);
        } else if (mount.device == way->key->device) {
            found = is_in_folder(way, mount.point);
        }
    }
    lines_close(&lines);
    if (!found)
        way->path[0] = '\0';
}

static void format_route(struct way *way, enum route route)
{
    uint32_t tid = way->user->tid;
    way->path[0] = '\0';
    if (route == BY_PATH || route == BY_PATH_LOOSELY)
        text_copy(way->path, sizeof(way->path), way->key->path);
    else if (route == BY_LAYER)
        look_in_layers(way);
    else if (route == BY_MAPPING)
        procfs_mappings(tid, tid, look_for_mapping, way);
    else if (route == BY_EXECUTABLE)
        snprintf(way->path, sizeof(way->path), "/proc/%u/exe", tid);
    else if (route == BY_OWN_ROOT || (tid = way->user->relatives[route - BY_RELATIVES_ROOT]))
        snprintf(way->path, sizeof(way->path), "/proc/%u/root%s", tid, way->key->path);
}

/* On overlayfs and btrfs, stat and a mapping's record give different devices for one file, and a snapshot has
 * the inode numbers of its origin: there the agent's own view is the last resort. A file that overlayfs
 * copied up has another inode number too, and where its layer is out of sight only the mapping itself leads
 * to it. */
static bool leads_to(struct way *way, enum route route, struct stat *status)
{
    format_route(way, route);
    if (!way->path[0] || stat(way->path, status) < 0 || !S_ISREG(status->st_mode))
        return false;
    bool same_inode = status->st_ino == way->key->inode;
    if (same_inode && status->st_dev == way->key->device)
        return true;
    struct statfs system;
    return route != BY_PATH && (same_inode || route == BY_MAPPING) && statfs(way->path, &system) == 0 &&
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
    struct way way = {.key = key, .user = user};
    struct stat status;
    struct stat other;
    file->fd = -1;
    for (enum route route = 0; route < ROUTES; route++) {
        if (!leads_to(&way, route, &status))
            continue;
        *file = (struct mapped_file){.fd = -1, .version = version_of(&status)};
        /* A time in the future only means that the box's clock is behind its firmware's. */
        if (file->version.modified_ns > used_ns && file->version.modified_ns <= clock_ns(CLOCK_REALTIME))
            return false;
        file->by_path = route == BY_LAYER || (stat(key->path, &other) == 0 && other.st_ino == status.st_ino &&
                                              other.st_dev == status.st_dev);
        /* On newer kernels /proc gives an overlay's own device, which stat gives only for its folders. */
        file->on_root_fs =
            route == BY_LAYER ||
            (stat("/", &other) == 0 && (other.st_dev == status.st_dev || other.st_dev == key->device));
        file->fd = open_quietly(way.path);
        if (file->fd >= 0 && fstat(file->fd, &other) == 0 && other.st_ino == status.st_ino)
            return true;
        file_close(&file->fd);
    }
    return false;
}

bool mapped_file_changed(const struct file_key *key, const struct file_user *user,
                         struct file_version version)
{
    struct way way = {.key = key, .user = user};
    struct stat status;
    if (!leads_to(&way, BY_PATH, &status) && !leads_to(&way, BY_OWN_ROOT, &status) &&
        !leads_to(&way, BY_PATH_LOOSELY, &status) && !leads_to(&way, BY_LAYER, &status))
        return false;
    return version_of(&status).modified_ns != version.modified_ns || status.st_size != version.size;
}
