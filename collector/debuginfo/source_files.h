/* Source files, for `annotate`. Nothing outside the folders of --symbols is opened, whatever DWARF names. */
#pragma once

#include "collector/debuginfo/folder_index.h"
#include "collector/debuginfo/source_checksum.h"

/* The build may have been somewhere else, so the longest tail of the file's path is taken that exists beside
 * the debug file, in a folder above it, or in another of the folders. */
bool source_file_find(const struct folder_index *index, const struct debug_file *debug_file, const char *file,
                      char path[PATH_MAX]);

struct source_text {
    struct buffer text;
    struct buffer starts;            /* of size_t */
    struct source_checksum checksum; /* not known if the system forbids MD5 */
};

/* It stays empty if the file cannot be read, or is larger than 32M. */
void source_text_load(struct source_text *source, const char *path);
void source_text_free(struct source_text *source);

/* Without its line ending. The data is NULL if there is no such line. */
WireBytes source_text_line(const struct source_text *source, uint32_t line);
