/* Small steps on file descriptors that are easy to get wrong. */
#pragma once

#include "common/base.h"

/* Goes on after short writes. Returns a negative errno. */
int file_write_all(int fd, const void *bytes, size_t size);

/* Closes the descriptor if it is open, and sets it to -1. */
void file_close(int *fd);
