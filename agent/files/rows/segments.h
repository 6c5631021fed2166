/* Where the parts of a file that are loaded lie in it. */
#pragma once

#include "common/elf/elf_file.h"

struct segments {
    struct elf_segment at[8];
    uint8_t count;
    uint8_t code_count; /* those come first */
};

/* NULL unless one holds the address. */
static inline const struct elf_segment *segments_find(const struct segments *segments, uint64_t address,
                                                      bool must_be_code)
{
    for (size_t i = 0; i < (must_be_code ? segments->code_count : segments->count); i++)
        if (address - segments->at[i].address < segments->at[i].file.size)
            return &segments->at[i];
    return NULL;
}

static inline uint64_t segment_offset(const struct elf_segment *segment, uint64_t address)
{
    return segment->file.offset + (address - segment->address);
}

/* Gives the address of an offset in the file. False unless it is in code. */
static inline bool segments_place_code(const struct segments *segments, uint64_t offset, uint64_t *address)
{
    for (size_t i = 0; i < segments->code_count; i++) {
        uint64_t skipped = offset - segments->at[i].file.offset;
        if (skipped < segments->at[i].file.size) {
            *address = segments->at[i].address + skipped;
            return true;
        }
    }
    return false;
}
