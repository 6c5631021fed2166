/* Reads a file through a small buffer, so that many short reads in order cost few system calls. */
#pragma once

#include "common/cursor.h"

enum {
    FILE_WINDOW_BYTES = 3072
};

/* Zero-initialised, it is empty. It serves one file. */
struct file_window {
    uint64_t offset;
    size_t size;
    uint8_t bytes[FILE_WINDOW_BYTES];
};

/* A cursor at the offset, with at least `wanted` bytes unless the file ends first, and perhaps with more. It
 * lasts until the next read. No more may be wanted than the window holds. */
struct cursor file_window_at(struct file_window *window, int fd, uint64_t offset, size_t wanted);

/* Copies the string at the offset, cut to the capacity if need be. Returns its length: 0 if there is none. */
size_t file_window_text(struct file_window *window, int fd, uint64_t offset, char *text, size_t capacity);

/* Where those bytes first lie, from the offset on; or -1. */
int64_t file_window_find(struct file_window *window, int fd, uint64_t offset, const void *bytes, size_t size);
