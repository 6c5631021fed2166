/* One folder on a disk that promises no more than POSIX does. After a power cut, each name and each file that
 * was not synced is, by chance and each on its own, old, new or torn. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/text.h"
#include "tests/sim/sim.h"

enum {
    BLOCK_BYTES = 4096,
    FILE_BYTES_MAX = 40 * 1024,
    FILES_MAX = 256,
    LISTING_FD = FILE_FD + FILES_MAX,
};

struct version {
    char name[64]; /* "" if the folder does not have it */
    size_t size;
    uint8_t bytes[FILE_BYTES_MAX];
};

static struct file {
    struct version now;
    struct version synced;
    unsigned opened;
} files[FILES_MAX];

static struct {
    size_t count; /* of files ever in use */
    bool read_only;
    uint64_t quota_bytes;
    bool tells_of_quota;
    bool listing;
    size_t listed;
    size_t listing_start;
} disk;

static struct file *find(const char *name)
{
    for (struct file *file = files; file < files + disk.count; file++)
        if (strcmp(file->now.name, name) == 0)
            return file;
    return NULL;
}

static struct file *file_of(int fd)
{
    REQUIRE(fd >= FILE_FD && fd < LISTING_FD && files[fd - FILE_FD].opened, "descriptor %d is not open", fd);
    return &files[fd - FILE_FD];
}

static uint64_t used_bytes(void)
{
    uint64_t bytes = BLOCK_BYTES;
    for (const struct file *file = files; file < files + disk.count; file++)
        bytes += file->now.name[0] ? round_up(GREATER(file->now.size, 1), BLOCK_BYTES) : 0;
    return bytes;
}

static int fail_with(int code)
{
    errno = code;
    return -1;
}

/* Every call may be the last, and may fail. */
static bool falters(bool writes)
{
    if (writes && strikes(DEATHS, 150)) /* where it hurts most */
        world.fuse = 1;
    world_system_call();
    errno = writes && disk.read_only                   ? EROFS
            : !strikes(DISK_ERRORS, writes ? 40 : 400) ? 0
            : writes                                   ? EIO
                                                       : ENOMEM;
    tallies.failed_writes += writes && errno;
    return errno;
}

static struct file *create(const char *name)
{
    struct file *file = files;
    while (file < files + disk.count && (file->now.name[0] || file->synced.name[0] || file->opened))
        file++;
    REQUIRE(file < files + FILES_MAX, "the spool has too many files");
    NOTE("%s is made", name);
    disk.count += file == files + disk.count;
    file->now.size = file->synced.size = file->opened = 0;
    file->synced.name[0] = '\0';
    text_copy(file->now.name, sizeof(file->now.name), name);
    return file;
}

DEFINE_FAKE(int, openat, int folder_fd, const char *name, int flags, ...)
{
    REQUIRE(folder_fd == FOLDER_FD, "%s is opened outside the spool", name);
    if (falters((flags & O_ACCMODE) != O_RDONLY))
        return -1;
    if (strcmp(name, ".") == 0) {
        REQUIRE(!disk.listing, "the folder is open already");
        disk.listing = true;
        return LISTING_FD;
    }
    struct file *file = find(name);
    if (file ? flags & O_EXCL : !(flags & O_CREAT))
        return fail_with(file ? EEXIST : ENOENT);
    file = file ? file : create(name);
    file->opened++;
    return FILE_FD + (int)(file - files);
}

DEFINE_FAKE(int, close, int fd)
{
    if (fd < SAMPLER_FD)
        return REAL(close)(fd);
    if (fd == LISTING_FD)
        disk.listing = false;
    else
        file_of(fd)->opened--;
    return 0;
}

DEFINE_FAKE(DIR *, fdopendir, int fd)
{
    REQUIRE(fd == LISTING_FD, "only the folder can be listed");
    disk.listed = 0;
    disk.listing_start = draw(FILES_MAX);
    return falters(false) ? NULL : (DIR *)&disk;
}

DEFINE_FAKE(struct dirent *, readdir, DIR *folder)
{
    static struct dirent entry;
    (void)folder;
    while (disk.listed < disk.count) {
        const char *name = files[(disk.listing_start + disk.listed++) % disk.count].now.name;
        if (text_copy(entry.d_name, sizeof(entry.d_name), name) && name[0])
            return &entry;
    }
    return NULL;
}

DEFINE_FAKE(int, closedir, DIR *folder)
{
    (void)folder;
    return FAKE(close)(LISTING_FD);
}

static int describe(size_t size, mode_t mode, struct stat *status)
{
    *status = (struct stat){
        .st_mode = mode, .st_size = (off_t)size, .st_blocks = (blkcnt_t)round_up(size, BLOCK_BYTES) / 512};
    return 0;
}

DEFINE_FAKE(int, fstat, int fd, struct stat *status)
{
    if (fd < SAMPLER_FD)
        return REAL(fstat)(fd, status);
    if (falters(false))
        return -1;
    return fd == FOLDER_FD ? describe(BLOCK_BYTES, S_IFDIR, status)
                           : describe(file_of(fd)->now.size, S_IFREG, status);
}

DEFINE_FAKE(int, fstatat, int folder_fd, const char *name, struct stat *status, int flags)
{
    const struct file *file = find(name);
    (void)folder_fd, (void)flags;
    if (strikes(DISK_ERRORS, 4000))
        return fail_with(ENOMEM);
    return file ? describe(file->now.size, S_IFREG, status) : fail_with(ENOENT);
}

DEFINE_FAKE(int, fstatfs, int fd, struct statfs *status)
{
    uint64_t size = disk.tells_of_quota ? disk.quota_bytes : 1024 * MIB;
    (void)fd;
    *status = (struct statfs){.f_bsize = BLOCK_BYTES,
                              .f_blocks = size / BLOCK_BYTES,
                              .f_bavail = (size - LESSER(used_bytes(), size)) / BLOCK_BYTES};
    return falters(false) ? -1 : 0;
}

DEFINE_FAKE(ssize_t, pread, int fd, void *bytes, size_t size, off_t offset)
{
    const struct version *version = &file_of(fd)->now;
    if (falters(false))
        return -1;
    size_t start = LESSER((size_t)offset, version->size);
    size = LESSER(size, version->size - start);
    memcpy(bytes, version->bytes + start, size);
    return (ssize_t)size;
}

DEFINE_FAKE(ssize_t, pwrite, int fd, const void *bytes, size_t size, off_t offset)
{
    struct version *version = &file_of(fd)->now;
    REQUIRE((size_t)offset == version->size && version->size + size <= FILE_BYTES_MAX,
            "a write is not at the end of a small file");
    if (falters(true))
        return -1;
    uint64_t used = used_bytes();
    size_t free_bytes = (disk.quota_bytes - LESSER(used, disk.quota_bytes)) / BLOCK_BYTES * BLOCK_BYTES;
    size_t asked = size;
    size = LESSER(size, round_up(GREATER(version->size, 1), BLOCK_BYTES) - version->size + free_bytes);
    tallies.failed_writes += !size;
    if (!size)
        return fail_with(ENOSPC);
    size = draw(4) ? size : 1 + draw(size);
    memcpy(version->bytes + offset, bytes, size);
    version->size += size;
    verdict_on_write(bytes, asked, used_bytes());
    return (ssize_t)size;
}

static void copy_content(struct version *target, const struct version *source)
{
    memcpy(target->bytes, source->bytes, target->size = source->size);
}

DEFINE_FAKE(int, fdatasync, int fd)
{
    world.now_ns += draw_ms(1, 30);
    if (strikes(DEATHS, 40))
        world.fuse = 1;
    if (falters(true))
        return -1;
    copy_content(&file_of(fd)->synced, &file_of(fd)->now);
    return 0;
}

DEFINE_FAKE(int, fsync, int fd)
{
    REQUIRE(fd == FOLDER_FD, "only the folder is expected in fsync");
    if (falters(true))
        return -1;
    for (struct file *file = files; file < files + disk.count; file++)
        memcpy(file->synced.name, file->now.name, sizeof(file->now.name));
    return 0;
}

static void judge_removal(const struct version *version, size_t from)
{
    const char *oldest = NULL;
    for (const struct file *file = files; file < files + disk.count; file++)
        if (strstr(file->now.name, "-samples") && (!oldest || strcmp(file->now.name, oldest) < 0))
            oldest = file->now.name;
    NOTE("%s loses all from byte %zu", version->name, from);
    verdict_on_removal(version->name, version->bytes + from, version->size - from, used_bytes(), oldest);
}

DEFINE_FAKE(int, ftruncate, int fd, off_t size)
{
    struct version *version = &file_of(fd)->now;
    REQUIRE((size_t)size <= version->size, "a file is cut to more than its size");
    if (falters(true))
        return -1;
    judge_removal(version, (size_t)size);
    version->size = (size_t)size;
    return 0;
}

DEFINE_FAKE(int, unlinkat, int folder_fd, const char *name, int flags)
{
    struct file *file = find(name);
    (void)folder_fd, (void)flags;
    if (falters(true) || !file)
        return errno ? -1 : fail_with(ENOENT);
    judge_removal(&file->now, 0);
    file->now.name[0] = '\0';
    return 0;
}

DEFINE_FAKE(int, renameat, int folder_fd, const char *name, int new_folder_fd, const char *new_name)
{
    struct file *file = find(name);
    (void)folder_fd, (void)new_folder_fd;
    REQUIRE(!find(new_name), "a rename would replace %s", new_name);
    if (falters(true) || !file)
        return errno ? -1 : fail_with(ENOENT);
    text_copy(file->now.name, sizeof(file->now.name), new_name);
    return 0;
}

void disk_reset(void)
{
    disk.count = 0;
    disk_change_weather(true);
}

void disk_change_weather(bool fair)
{
    disk.read_only = !fair && strikes(DISK_FULL, 8);
    disk.quota_bytes = !fair && strikes(DISK_FULL, 4) ? used_bytes() + draw(4) * BLOCK_BYTES : 1024 * MIB;
    disk.tells_of_quota = draw(2);
}

/* Flips a bit, cuts the end off, or empties a file. Only the batches that it touches may be lost. */
void disk_damage(void)
{
    struct file *file = &files[draw(GREATER(disk.count, 1))];
    struct version *version = &file->now;
    if (!disk.count || !version->name[0] || !version->size || strstr(version->name, "-refused"))
        return;
    uint64_t kind = draw(6);
    size_t from = kind == 0 ? 0 : draw(kind == 1 ? LESSER(version->size, BATCH_FIXED_BYTES) : version->size);
    bool flips = kind % 5 != 0;
    for (size_t at = 0; at < version->size; at++) {
        struct batch_header header;
        struct error ignored;
        if (version->bytes[at] != BATCH_MAGIC[0] ||
            batch_check(&header, version->bytes + at, version->size - at, &ignored) < 0)
            continue;
        if (from < at + batch_bytes(&header) && (!flips || from >= at)) {
            fate_of(&header)->damaged = true;
            tallies.damaged++;
            /* A file that is cut between two batches looks whole. Its loss shows only as a gap. */
            world.damage_shows |=
                fate_of(&header)->spooled && !fate_of(&header)->stored && (flips || from > at || !from);
        }
    }
    NOTE("%s is %s at byte %zu", version->name, flips ? "flipped" : "torn", from);
    if (flips)
        version->bytes[from] ^= 1 << draw(8);
    else
        version->size = from;
    copy_content(&file->synced, version);
}

static void tear(struct file *file)
{
    struct version *now = &file->now;
    size_t safe = 0;
    while (safe < LESSER(now->size, file->synced.size) && now->bytes[safe] == file->synced.bytes[safe])
        safe++;
    size_t written = safe + draw(now->size - safe + 1);
    tallies.torn_files += written < now->size;
    /* The size may have reached the disk without the data. */
    memset(now->bytes + written, 0, now->size - written);
    now->size = draw(2) ? now->size : written;
}

void disk_cut_power(void)
{
    for (struct file *file = files; file < files + disk.count; file++) {
        if (draw(3) == 0)
            copy_content(&file->now, &file->synced);
        else if (draw(3))
            tear(file);
        if (draw(2) && !find(file->synced.name[0] ? file->synced.name : "/"))
            memcpy(file->now.name, file->synced.name, sizeof(file->now.name));
        copy_content(&file->synced, &file->now);
        memcpy(file->synced.name, file->now.name, sizeof(file->now.name));
    }
}

void disk_close_all(void)
{
    disk.listing = false;
    for (struct file *file = files; file < files + disk.count; file++)
        file->opened = 0;
}

bool disk_has_open_files(void)
{
    for (const struct file *file = files; file < files + disk.count; file++)
        if (file->opened)
            return true;
    return disk.listing;
}

bool disk_has_backlog(void)
{
    for (const struct file *file = files; file < files + disk.count; file++)
        if (file->now.name[0] && !strstr(file->now.name, "-refused"))
            return true;
    return false;
}
