#include "agent/linux/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

static int open_formatted(const char *format, va_list arguments)
{
    char path[512];
    if (vsnprintf(path, sizeof(path), format, arguments) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

ssize_t file_read(char *text, size_t capacity, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    int fd = open_formatted(path_format, arguments);
    va_end(arguments);
    text[0] = '\0';
    if (fd < 0)
        return fd;
    ssize_t size = read(fd, text, capacity - 1);
    if (size < 0)
        size = -errno;
    else
        text[size] = '\0';
    close(fd);
    return size;
}

long file_number(const char *path, long fallback)
{
    char text[32];
    return file_read(text, sizeof(text), "%s", path) > 0 ? strtol(text, NULL, 0) : fallback;
}

int lines_open(struct lines *lines, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    lines->fd = open_formatted(path_format, arguments);
    va_end(arguments);
    lines->start = lines->end = 0;
    lines->failed = lines->fd < 0;
    return LESSER(lines->fd, 0);
}

char *lines_next(struct lines *lines)
{
    for (bool skipping = false; lines->fd >= 0;) {
        char *line = lines->buffer + lines->start;
        size_t held = lines->end - lines->start;
        char *newline = held ? memchr(line, '\n', held) : NULL;
        if (newline) {
            *newline = '\0';
            lines->start += (size_t)(newline - line) + 1;
            if (!skipping)
                return line;
            skipping = false;
            continue;
        }
        if (held == sizeof(lines->buffer) - 1) {
            skipping = true;
            held = 0;
        }
        memmove(lines->buffer, line, held);
        ssize_t size = read(lines->fd, lines->buffer + held, sizeof(lines->buffer) - 1 - held);
        lines->start = 0;
        lines->end = size > 0 ? held + (size_t)size : 0;
        if (size <= 0) {
            lines->failed = size < 0;
            lines->buffer[held] = '\0';
            return held && !skipping ? lines->buffer : NULL;
        }
    }
    return NULL;
}

void lines_close(struct lines *lines)
{
    file_close(&lines->fd);
}

char *lines_word(char **line)
{
    char *word = *line;
    while (*word == ' ' || *word == '\t')
        word++;
    char *end = word;
    while (*end && *end != ' ' && *end != '\t')
        end++;
    *line = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

void file_boot_id(uint8_t id[16])
{
    char text[40];
    file_read(text, sizeof(text), "/proc/sys/kernel/random/boot_id");
    if (!text_from_hex(id, 16, text))
        memset(id, 0, 16);
}
