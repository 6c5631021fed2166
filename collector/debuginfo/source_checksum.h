/* The MD5 of a source file as it was compiled. DWARF 5 can have it in a line table's header, where libdw does
 * not show it. clang writes it, and gcc does not. */
#pragma once

#include "common/cursor.h"

struct source_checksum {
    bool is_known;
    uint8_t md5[16];
};

/* The cursor is at a unit's line table, and the number is that of a file in it. */
struct source_checksum source_checksum_find(struct cursor table, uint64_t file_number);
