/* Finds the table of functions (pclntab) that Go's runtime needs, and that stripping therefore leaves. It
 * knows Go 1.18 and later, however the file was linked, with section headers or without. */
#pragma once

#include "common/elf/elf_file.h"

/* Offsets are in the file. */
struct go_location {
    uint64_t offset;       /* of the table's header, which starts with its magic number */
    uint64_t text_address; /* of runtime.text, from which the table counts */
    uint64_t names_offset;
    uint64_t
        functions_offset;    /* of the sorted pairs: a function's start, and where its record is from here */
    uint32_t function_count; /* one more pair gives the end of the last */
};

/* False, with the location all zeros, if the file has no such table. */
bool go_table_locate(struct go_location *location, int fd);

/* The same, for a file whose headers have been read. */
bool go_table_locate_in(struct go_location *location, const struct elf_file *file, int fd);
