#include "common/elf/file_window.h"

#include <unistd.h>

enum {
    USUAL_TEXT_BYTES = 192
};

/* It reads ahead only where the reading goes on in order: the names of a .dynsym come in none. */
struct cursor file_window_at(struct file_window *window, int fd, uint64_t offset, size_t wanted)
{
    uint64_t skipped = offset - window->offset;
    if (offset < window->offset || skipped > window->size || wanted > window->size - skipped) {
        bool in_order = skipped < window->size + wanted;
        ssize_t size = pread(fd, window->bytes, in_order ? sizeof(window->bytes) : wanted, (off_t)offset);
        window->offset = offset;
        window->size = (size_t)GREATER(size, 0);
        skipped = 0;
    }
    return cursor_over(window->bytes + skipped, window->size - skipped);
}

size_t file_window_text(struct file_window *window, int fd, uint64_t offset, char *text, size_t capacity)
{
    size_t length = 0;
    for (bool ended = false; !ended;) {
        struct cursor part = file_window_at(window, fd, offset + length, USUAL_TEXT_BYTES);
        size_t size = strnlen((const char *)part.at, LESSER(part.left, capacity - 1 - length));
        memcpy(text + length, part.at, size);
        length += size;
        ended = !size || size < part.left;
    }
    text[length] = '\0';
    return length;
}

int64_t file_window_find(struct file_window *window, int fd, uint64_t offset, const void *bytes, size_t size)
{
    for (struct cursor part; (part = file_window_at(window, fd, offset, sizeof(window->bytes))).left >= size;
         offset += part.left - size + 1) {
        const uint8_t *found = memmem(part.at, part.left, bytes, size);
        if (found)
            return (int64_t)offset + (found - part.at);
    }
    return -1;
}
