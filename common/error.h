/* A failure in words, filled in where the cause is known and shown by whoever talks to the user. */
#pragma once

#include "common/base.h"

struct error {
    char text[640];
};

/* Writes the text and evaluates to -code, for `return error_set(...)`. */
#define error_set(error, code, ...) (error_write(error, __VA_ARGS__), error_code(code))

void error_write(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts context in front of the text that is there. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

static inline int error_code(int code)
{
    return code > 0 ? -code : -1;
}
