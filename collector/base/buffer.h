/* Memory that grows. The collector is an ordinary server: it bounds what it accepts, and if an allocation
 * still fails it ends, with everything that it acknowledged on disk. Within a query, all of it is charged as
 * account.h says. */
#pragma once

#include "common/base.h"

/* Zeroed, and never NULL. */
void *must_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* Zero-initialised, it is empty. It also serves as an array of any one type. */
struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

/* Adds zeroed bytes at the end, and returns them. The buffer may move. */
void *buffer_extend(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_print(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* For a library's callback, while the account is held: false if the account has no room, or has to stop. */
bool buffer_try_append(struct buffer *buffer, const void *bytes, size_t size);

/* The first makes room for that many more bytes, and the second gives up all room to spare. */
void buffer_reserve(struct buffer *buffer, size_t size);
void buffer_shrink(struct buffer *buffer);

/* Appends as text_escape writes. */
void buffer_escape(struct buffer *buffer, const void *bytes, size_t size, const char *also);

/* The content, with a zero after it that is not counted. */
const char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define BUFFER_PUSH(buffer, type) ((type *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->bytes)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
