/* What every fuzz target uses. run.sh describes a target's seeds, dictionary and time. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A property that must hold for any input. */
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* On standard output, since a run discards the product's log. */
__attribute__((noreturn)) static inline void fuzz_fail(const char *file, int line, const char *condition)
{
    dprintf(STDOUT_FILENO, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

/* The input with a zero after it, and no slack for an overrun to hide in. The caller frees it. */
static inline char *fuzz_text(const uint8_t *bytes, size_t size)
{
    char *text = calloc(1, size + 1);
    FUZZ_REQUIRE(text);
    return memcpy(text, bytes, size);
}

/* The path of a file in memory that holds the input, until the next call. */
static inline const char *fuzz_file(const uint8_t *bytes, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    }
    FUZZ_REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
    return path;
}
