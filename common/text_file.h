/* Loads a small text file that a person wrote, whatever their editor made of it. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

enum {
    TEXT_FILE_BYTES_MAX = 64 * 1024
};

/* Gives UTF-8 with plain newlines, from UTF-8, UTF-16 or Latin-1, with or without a byte order mark, and with
 * any line ending. Odd spaces and typographic quotes become plain ones. The text lies in an arena that the
 * caller unmaps, whatever the result. */
int text_file_load(const char *path, struct arena *arena, char **text, struct error *error);

/* The same for bytes that are at hand. `out` has 2 * size + 1 zeroed bytes. False if they are not text. */
bool text_file_decode(char *out, const uint8_t *bytes, size_t size);
