#include "collector/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/text.h"

static void *checked(void *memory)
{
    if (memory)
        return memory;
    log_error("out of memory");
    _exit(EXIT_FAILURE);
}

void *must_allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

/* Room for `size` more bytes and a zero. */
static char *reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->bytes || size >= buffer->capacity - buffer->size) {
        buffer->capacity = GREATER(2 * buffer->capacity, buffer->size + size + 64);
        buffer->bytes = checked(realloc(buffer->bytes, buffer->capacity));
    }
    return (char *)buffer->bytes + buffer->size;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    char *added = memset(reserve(buffer, size), 0, size);
    buffer->size += size;
    return added;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *end = reserve(buffer, size);
    if (size)
        memcpy(end, bytes, size);
    buffer->size += size;
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(reserve(buffer, size), size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

void buffer_escape(struct buffer *buffer, const void *bytes, size_t size, const char *also)
{
    size_t written = text_escape(reserve(buffer, 4 * size), 4 * size + 1, bytes, size, also);
    buffer->size += written;
}

const char *buffer_text(struct buffer *buffer)
{
    *reserve(buffer, 0) = '\0';
    return (const char *)buffer->bytes;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
