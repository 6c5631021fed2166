#include "agent/linux/cgroupfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/mounts.h"
#include "agent/linux/procfs.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

enum {
    DEPTH_MAX = 16,      /* each level holds a folder open, with a buffer from the library pool */
    KERNFS_HANDLE = 0xfe /* FILEID_KERNFS */
};

const char *cgroupfs_sampled_controller(void)
{
    char path[CGROUP_PATH_BYTES];
    uint32_t self = (uint32_t)getpid();
    return procfs_cgroup(self, self, "perf_event", path, sizeof(path)) ? "perf_event" : "";
}

static bool take_mount(const struct mount *candidate, struct cgroup_mount *mount)
{
    bool v1 = *mount->controller;
    if (strcmp(candidate->type, v1 ? "cgroup" : "cgroup2") != 0 ||
        (v1 && !text_list_has(candidate->options, ',', mount->controller)))
        return false;
    const char *base = strcmp(candidate->base, "/") == 0 ? "" : candidate->base;
    return text_copy(mount->base, sizeof(mount->base), base) &&
           text_copy(mount->point, sizeof(mount->point), candidate->point);
}

void cgroupfs_find(struct cgroup_mount *mount, const char *controller)
{
    struct cgroup_mount found = *mount = (struct cgroup_mount){.controller = controller};
    struct lines lines;
    struct stat status;
    mounts_open(&lines);
    for (struct mount candidate; !mount->whole && mounts_next(&lines, &candidate);) {
        if (!take_mount(&candidate, &found) || stat(found.point, &status) < 0)
            continue;
        found.whole = status.st_ino == CGROUP_ROOT_ID;
        *mount = found;
    }
    lines_close(&lines);
}

/* A folder has two links, and one more for each folder in it. */
static bool has_folders(const struct stat *status)
{
    return status->st_nlink > 2;
}

bool cgroupfs_populated(const struct cgroup_mount *mount)
{
    struct stat status;
    return mount->point[0] && stat(mount->point, &status) == 0 && has_folders(&status);
}

long cgroupfs_count(const struct cgroup_mount *mount)
{
    char text[48];
    if (*mount->controller || !mount->whole ||
        file_read(text, sizeof(text), "%s/cgroup.stat", mount->point) <= 0)
        return -1;
    const char *count = text_after(text, "nr_descendants ");
    return count ? strtol(count, NULL, 10) : -1;
}

struct walk {
    void (*visit)(void *context, uint64_t id, const char *path);
    void *context;
    bool whole;
    char path[CGROUP_PATH_BYTES];
};

static void walk_folder(struct walk *walk, int parent_fd, const char *name, int depth)
{
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd >= 0 && depth < DEPTH_MAX ? fdopendir(fd) : NULL;
    if (!folder) {
        walk->whole &= fd < 0 && errno == ENOENT && depth > 0;
        file_close(&fd);
        return;
    }
    size_t end = strlen(walk->path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            fstatat(fd, entry->d_name, &status, 0) < 0)
            continue;
        snprintf(walk->path + end, sizeof(walk->path) - end, "/%s", entry->d_name);
        walk->visit(walk->context, status.st_ino, walk->path);
        if (has_folders(&status))
            walk_folder(walk, fd, entry->d_name, depth + 1);
    }
    closedir(folder);
}

bool cgroupfs_walk(const struct cgroup_mount *mount,
                   void (*visit)(void *context, uint64_t id, const char *path), void *context)
{
    struct walk walk = {.visit = visit, .context = context, .whole = true};
    text_copy(walk.path, sizeof(walk.path), mount->base);
    walk_folder(&walk, AT_FDCWD, mount->point, 0);
    return walk.whole;
}

uint64_t cgroupfs_id(const struct cgroup_mount *mount, const char *path)
{
    char full[sizeof(mount->point) + CGROUP_PATH_BYTES];
    struct stat status;
    const char *below = text_after(path, mount->base);
    if (!below || !mount->point[0])
        return 0;
    snprintf(full, sizeof(full), "%s%s", mount->point, below);
    return stat(full, &status) == 0 ? status.st_ino : 0;
}

bool cgroupfs_path(const struct cgroup_mount *mount, uint64_t id, char path[CGROUP_PATH_BYTES])
{
    union {
        struct file_handle handle;
        uint8_t bytes[sizeof(struct file_handle) + sizeof(id)];
    } key = {.handle = {.handle_bytes = sizeof(id), .handle_type = KERNFS_HANDLE}};
    memcpy(key.bytes + sizeof(struct file_handle), &id, sizeof(id));
    int mount_fd = open(mount->point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int fd = mount_fd < 0 ? -1 : open_by_handle_at(mount_fd, &key.handle, O_PATH | O_CLOEXEC);

    char link[32];
    char full[CGROUP_PATH_BYTES] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    bool found = fd >= 0 && readlink(link, full, sizeof(full) - 1) > 0 && text_after(full, mount->point);
    if (found) {
        text_copy(path, CGROUP_PATH_BYTES, mount->base);
        text_append(path, CGROUP_PATH_BYTES, "%s", full + strlen(mount->point));
    }
    file_close(&fd);
    file_close(&mount_fd);
    return found;
}
