/* Loads a small text file that a person wrote, whatever their editor made of it. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

enum {
    TEXT_FILE_BYTES_MAX = 64 * 1024
};

/* Gives text with plain newlines, from UTF-8 with or without a byte order mark, and with
 * any line ending. Odd spaces and typographic quotes become plain ones. The text lies in an arena that the
 * caller unmaps, whatever the result. */
int text_file_load(const char *path, struct arena *arena, char **text, struct error *error);

/* The same in place, for bytes that are at hand and have a zero after them. */
int text_file_tidy(char *text, size_t size, const char *path, struct error *error);
