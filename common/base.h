/* The version, and the small macros that every unit uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERFMOTE_VERSION "0.2.0"

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array))) /* NOLINT(bugprone-sizeof-expression) */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for sorting. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Builds a file, whose path is from the project's root, into the program, with a zero after it. */
#define EMBED_FILE(name, path)                                                                               \
    __asm__(".pushsection .rodata." #name ", \"a\"\n.balign 8\n" #name ":\n.incbin \"" path "\"\n" #name     \
            "_end:\n.byte 0\n.popsection");                                                                  \
    extern const char name[], name##_end[] /* NOLINT(bugprone-macro-parentheses) */

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

enum {
    EXIT_USAGE = 2
};

static inline size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}
