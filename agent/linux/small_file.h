/* Reads the small text files of procfs and sysfs without stdio, which would allocate. */
#pragma once

#include <sys/types.h>

#include "common/descriptor.h"

/* Reads what fits, ends it with a zero, and returns its length or a negative errno. */
ssize_t file_read(char *text, size_t capacity, const char *path_format, ...) PRINTF_LIKE(3);

/* The number that a file starts with, or the fallback. */
long file_number(const char *path, long fallback);

struct lines {
    int fd;
    bool failed; /* the lines ended with an error */
    size_t start;
    size_t end;
    char buffer[4608]; /* a path of PATH_MAX, and the fields before it */
};

int lines_open(struct lines *lines, const char *path_format, ...) PRINTF_LIKE(2);

/* The next line without its newline, valid until the next call; NULL at the end, or if the file did not open.
 * A line too long for the buffer is skipped. */
char *lines_next(struct lines *lines);
void lines_close(struct lines *lines);

/* Cuts the next space-separated word off *line. Gives "" at the end. */
char *lines_word(char **line);

/* The kernel's random id for this boot, or zeros. */
void file_boot_id(uint8_t id[16]);
