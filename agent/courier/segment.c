#include "agent/courier/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* With the version of the spool's layout. An agent leaves the files of any other version alone. */
#define NAME_FORMAT "%010" PRIu64 "-%08" PRIx32 "-%s.pfm1"
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

enum {
    CHUNK_BYTES = 2048
};

static const char *const kind_names[SEGMENT_KINDS] = {
    [SEGMENT_REFUSED] = "refused", [SEGMENT_SAMPLES] = "samples",   [SEGMENT_SYMBOLS] = "symbols",
    [SEGMENT_RUN] = "run",         [SEGMENT_PROGRAMS] = "programs", [SEGMENT_EVENTS] = "events",
};

struct name {
    char text[48];
};

static struct name name_of(const struct segment *segment)
{
    struct name name;
    snprintf(name.text, sizeof(name.text), NAME_FORMAT, segment->number, segment->run_tag,
             kind_names[segment->kind]);
    return name;
}

static bool parse_name(struct segment *segment, const char *name)
{
    char *end;
    segment->number = strtoull(name, &end, 10);
    if (*end != '-' || !segment->number || segment->number > SEGMENT_NUMBER_MAX)
        return false;
    segment->run_tag = (uint32_t)strtoul(end + 1, NULL, 16);
    for (segment->kind = 0; segment->kind < SEGMENT_KINDS; segment->kind++)
        if (strcmp(name, name_of(segment).text) == 0)
            return true;
    return false;
}

uint32_t segment_run_tag(const uint8_t run[BATCH_RUN_BYTES])
{
    return (uint32_t)run[0] << 24 | (uint32_t)run[1] << 16 | (uint32_t)run[2] << 8 | run[3];
}

static int close_with(int fd, int result)
{
    close(fd);
    return result;
}

int segment_list(int folder_fd, segment_visitor *visit, void *context)
{
    int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    DIR *folder = fdopendir(fd);
    if (!folder)
        return close_with(fd, -errno);
    for (struct dirent *entry; (errno = 0, entry = readdir(folder));) {
        struct segment segment;
        struct stat status;
        if (!parse_name(&segment, entry->d_name))
            continue;
        if (fstatat(folder_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOMEM)
                break;
            continue; /* it has gone, or its inode is damaged, and the others should not wait for it */
        }
        segment.size = (uint64_t)status.st_size;
        segment.disk_bytes = (uint64_t)status.st_blocks * 512;
        if (S_ISREG(status.st_mode))
            visit(context, &segment);
    }
    int result = -errno;
    closedir(folder);
    return result;
}

int segment_open(int folder_fd, struct segment *segment)
{
    struct stat status;
    int fd = openat(folder_fd, name_of(segment).text, O_RDONLY | OPEN_FLAGS);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) < 0)
        return close_with(fd, -errno);
    segment->size = (uint64_t)status.st_size;
    return fd;
}

/* Returns how much of the chunk lies before `end`. File systems report a bad block in three ways. */
static ssize_t read_chunk(int fd, uint8_t chunk[CHUNK_BYTES], uint64_t offset, uint64_t end)
{
    size_t size = LESSER(end - offset, CHUNK_BYTES);
    memset(chunk, 0, size);
    if (pread(fd, chunk, size, (off_t)offset) < 0 && errno != EIO && errno != EBADMSG && errno != EUCLEAN)
        return -errno;
    return (ssize_t)size;
}

static int check_body(int fd, uint8_t chunk[CHUNK_BYTES], uint64_t offset, struct segment_part *part)
{
    uLong checksum = 0;
    part->size = batch_bytes(&part->header);
    for (uint64_t at = offset + BATCH_CHECKED_FROM; at < offset + part->size; at += CHUNK_BYTES) {
        ssize_t size = read_chunk(fd, chunk, at, offset + part->size);
        if (size < 0)
            return (int)size;
        checksum = crc32(checksum, chunk, (unsigned)size);
    }
    part->whole = checksum == part->header.checksum;
    return 0;
}

/* The size in a damaged header cannot be believed, so the next header is searched for. */
static int measure_damage(int fd, uint8_t chunk[CHUNK_BYTES], uint64_t offset, uint64_t end,
                          struct segment_part *part)
{
    const size_t step = CHUNK_BYTES - BATCH_HEADER_MAX;
    for (uint64_t at = offset + 1; at < end; at += step) {
        ssize_t size = read_chunk(fd, chunk, at, end);
        if (size < 0)
            return (int)size;
        for (size_t i = 0; i < LESSER((size_t)size, step); i++) {
            struct batch_header header;
            struct error ignored;
            if (chunk[i] != BATCH_MAGIC[0] || batch_peek(&header, chunk + i, (size_t)size - i, &ignored) < 0)
                continue;
            part->size = at + i - offset;
            return 0;
        }
    }
    part->size = end - offset;
    return 0;
}

int segment_read(int fd, const struct segment *segment, uint64_t offset, struct segment_part *part)
{
    uint8_t chunk[CHUNK_BYTES];
    struct error ignored;
    *part = (struct segment_part){0};
    ssize_t result = read_chunk(fd, chunk, offset, segment->size);
    if (result < 0)
        return (int)result;
    if (batch_peek(&part->header, chunk, (size_t)result, &ignored) < 0)
        part->header = (struct batch_header){0};
    else if (batch_bytes(&part->header) <= segment->size - offset)
        result = check_body(fd, chunk, offset, part);
    if (result < 0 || part->whole)
        return (int)result;
    return measure_damage(fd, chunk, offset, segment->size, part);
}

static int write_durably(int fd, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (written <= 0)
            return written ? -errno : -ENOSPC;
        done += (size_t)written;
    }
    return fdatasync(fd) < 0 ? -errno : 0;
}

/* Some file systems do not offer this. */
static int sync_folder(int folder_fd)
{
    return fsync(folder_fd) < 0 && errno != EINVAL ? -errno : 0;
}

int segment_sync(int folder_fd, int fd)
{
    return fdatasync(fd) < 0 ? -errno : sync_folder(folder_fd);
}

int segment_append(int folder_fd, const struct segment *segment, const uint8_t *batch, size_t size)
{
    bool fresh = !segment->size;
    /* The number may have been that of a file which was removed, and which a power cut must not bring back.
     */
    int result = fresh ? sync_folder(folder_fd) : 0;
    if (result < 0)
        return result;
    /* The folder keeps others out. A later run's courier may be another user, and has to read the file. */
    int fd = openat(folder_fd, name_of(segment).text, O_WRONLY | OPEN_FLAGS | (fresh ? O_CREAT | O_EXCL : 0),
                    0644);
    if (fd < 0)
        return -errno;
    result = close_with(fd, write_durably(fd, batch, size, segment->size));
    if (result == 0 && fresh)
        result = sync_folder(folder_fd);
    if (result < 0 && fresh)
        segment_remove(folder_fd, segment);
    else if (result < 0)
        segment_cut(folder_fd, segment, segment->size);
    return result;
}

int segment_change_kind(int folder_fd, struct segment *segment, enum segment_kind kind)
{
    struct name old = name_of(segment);
    segment->kind = kind;
    return renameat(folder_fd, old.text, folder_fd, name_of(segment).text) < 0 ? -errno : 0;
}

int segment_cut(int folder_fd, const struct segment *segment, uint64_t size)
{
    int fd = openat(folder_fd, name_of(segment).text, O_WRONLY | OPEN_FLAGS);
    return fd < 0 ? -errno : close_with(fd, ftruncate(fd, (off_t)size) < 0 ? -errno : 0);
}

int segment_remove(int folder_fd, const struct segment *segment)
{
    return unlinkat(folder_fd, name_of(segment).text, 0) < 0 && errno != ENOENT ? -errno : 0;
}
