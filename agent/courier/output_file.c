#include "agent/courier/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/small_file.h"

static bool holds_other_data(const char *path)
{
    struct stat status;
    char start[BATCH_MAGIC_BYTES + 1];
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    ssize_t size = file_read(start, sizeof(start), "%s", path);
    return size > 0 && memcmp(start, BATCH_MAGIC, (size_t)size) != 0;
}

int output_file_open(const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO)
                   ? error_set(error, ENOTTY,
                               "batches are binary, and standard output is a terminal; redirect it")
                   : dup(STDOUT_FILENO);
    if (holds_other_data(path))
        return error_set(error, EEXIST, "%s exists and does not hold batches; give --output another file",
                         path);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    return fd < 0
               ? error_set(error, errno, "cannot open %s: %m; give --output a file that can be written", path)
               : fd;
}

int output_file_append(int fd, const struct batch_header *header, const uint8_t *batch, struct error *error)
{
    off_t end = lseek(fd, 0, SEEK_END);
    int result = file_write_all(fd, batch, batch_bytes(header));
    if (result < 0) {
        bool torn = end >= 0 && lseek(fd, 0, SEEK_END) > end && ftruncate(fd, end) < 0;
        return error_set(error, -result, "cannot write the output: %s%s", strerror(-result),
                         torn ? "; a reader will skip the torn batch" : "");
    }
    if (header->flags & BATCH_CLOSING) /* syncing every batch would wear the flash */
        fdatasync(fd);
    return 0;
}
