#include "collector/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collector/base/account.h"
#include "common/text.h"

/* From here on the kernel moves a buffer without copying it, and room to spare is a large part of a limit. */
#define LARGE_BYTES (32 * MIB)

void *must_allocate(size_t count, size_t size)
{
    size_t bytes;
    return account_allocate(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX / 2 : bytes, true);
}

static size_t capacity_for(const struct buffer *buffer, size_t size)
{
    if (buffer->bytes && size < buffer->capacity - buffer->size)
        return buffer->capacity;
    size_t spare = buffer->capacity < LARGE_BYTES ? buffer->capacity : buffer->capacity / 8;
    return GREATER(buffer->capacity + spare, buffer->size + size + 64);
}

static void resize(struct buffer *buffer, size_t capacity)
{
    buffer->bytes = account_reallocate(buffer->bytes, capacity);
    buffer->capacity = capacity;
}

/* Room for `size` more bytes and a zero. */
static char *reserve(struct buffer *buffer, size_t size)
{
    size_t capacity = capacity_for(buffer, size);
    if (capacity != buffer->capacity)
        resize(buffer, capacity);
    return (char *)buffer->bytes + buffer->size;
}

void buffer_reserve(struct buffer *buffer, size_t size)
{
    reserve(buffer, size);
}

void buffer_shrink(struct buffer *buffer)
{
    if (buffer->bytes)
        resize(buffer, buffer->size + 1);
}

bool buffer_try_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!account_allows(capacity_for(buffer, size) - buffer->capacity))
        return false;
    buffer_append(buffer, bytes, size);
    return true;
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

/* How many of the first bytes are printable ASCII, and none of `also`. */
static size_t plain_bytes(const uint8_t *bytes, size_t size, const char *also)
{
    size_t plain = 0;
    while (plain < size && bytes[plain] >= ' ' && bytes[plain] <= '~')
        plain++;
    for (const uint8_t *found; plain && *also; also++)
        if ((found = memchr(bytes, *also, plain)))
            plain = (size_t)(found - bytes);
    return plain;
}

/* Nearly all text is plain, and copying that is much quicker. */
void buffer_escape(struct buffer *buffer, const void *bytes, size_t size, const char *also)
{
    size_t plain = plain_bytes(bytes, size, also);
    buffer_append(buffer, bytes, plain);
    size_t rest = size - plain;
    if (!rest)
        return;
    size_t written =
        text_escape(reserve(buffer, 4 * rest), 4 * rest + 1, (const uint8_t *)bytes + plain, rest, also);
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
