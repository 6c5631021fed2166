/* A capture's bytes, read through windows of a fixed size, so that a large file costs no more memory than a
 * small one. What cannot be read twice, or is compressed, passes through a scratch file. */
#pragma once

#include <linux/perf_event.h>
#include <string.h>

#include "common/error.h"

enum {
    WINDOW_BYTES = 64 * 1024 /* holds any record */
};

struct input {
    const char *name;
    int fd;
    uint64_t size;
};

/* "-" is standard input. A pipe is copied to its end first: a file's names and build ids come last, and a
 * capture's identity is that of all its bytes. */
int input_open(struct input *input, const char *path, uint8_t buffer[WINDOW_BYTES], struct error *error);

/* A digest of the whole content. */
int input_digest(const struct input *input, uint8_t digest[16], uint8_t buffer[WINDOW_BYTES],
                 struct error *error);

/* A file without a name, in $TMPDIR, /var/tmp or /tmp. Returns its descriptor. */
int scratch_open(struct error *error);
int scratch_append(int fd, const void *bytes, size_t size, struct error *error);

struct window {
    uint8_t *bytes;
    uint64_t offset; /* of those bytes in the file */
    uint32_t size;
    uint32_t capacity;
};

const uint8_t *window_fill(struct window *window, int fd, uint64_t offset, size_t wanted, uint64_t end);

/* The file's bytes from `offset` on, valid until the next call. NULL unless `wanted` of them lie before
 * `end`, fit the window and can be read. */
static inline const uint8_t *window_at(struct window *window, int fd, uint64_t offset, size_t wanted,
                                       uint64_t end)
{
    uint64_t skipped = offset - window->offset;
    if (skipped <= window->size && wanted <= window->size - skipped && offset <= end &&
        wanted <= end - offset)
        return window->bytes + skipped;
    return window_fill(window, fd, offset, wanted, end);
}

/* The whole record at that offset, or NULL. The header is zeros if not even that is there. */
static inline const uint8_t *window_record(struct window *window, int fd, uint64_t offset, uint64_t end,
                                           struct perf_event_header *header)
{
    const uint8_t *bytes = window_at(window, fd, offset, sizeof(*header), end);
    *header = (struct perf_event_header){0};
    if (bytes)
        memcpy(header, bytes, sizeof(*header));
    return header->size < sizeof(*header) ? NULL : window_at(window, fd, offset, header->size, end);
}

/* A cursor over a part of a file that may be larger than the window. */
struct section {
    struct window *window;
    int fd;
    uint64_t at;
    uint64_t end;
    bool failed;
};

struct file_range {
    uint64_t offset;
    uint64_t size;
};

/* Over as much of the range as the input has. */
static inline struct section input_section(const struct input *input, struct window *window,
                                           struct file_range range)
{
    uint64_t start = LESSER(range.offset, input->size);
    return (struct section){window, input->fd, start, start + LESSER(range.size, input->size - start), false};
}

/* Gives zeros, and sets `failed`, past the end. */
void section_read(struct section *section, void *target, size_t size);
void section_skip(struct section *section, uint64_t size);
uint32_t section_u32(struct section *section);
uint64_t section_u64(struct section *section);

/* Text that takes `size` bytes with its padding. It is cut to the capacity. */
void section_text(struct section *section, uint64_t size, char *text, size_t capacity);

/* The same, after a size of 32 bits. */
void section_string(struct section *section, char *text, size_t capacity);
