/* What the agent needs from an ELF file's headers. The file is read, never mapped, so one that shrinks or
 * is corrupt cannot crash the agent, and a large one costs no more memory than a small one. */
#pragma once

#include "common/elf/build_id.h"

struct elf_range {
    uint64_t offset;
    uint64_t size;
};

struct elf_segment {
    struct elf_range file;
    uint64_t address;
};

struct elf_file {
    struct build_id id; /* derived from the code where the file has none */
    struct elf_segment code[8];
    size_t code_count;
    uint8_t source; /* the richest symbol table, as a WIRE_SOURCE */
    struct elf_range symbols;
    struct elf_range strings;
    bool is_64_bit;
    bool is_thumb_capable; /* 32-bit Arm, whose function addresses may have their lowest bit set */
};

/* False if it is not a little-endian ELF file with code in it. */
bool elf_file_read(struct elf_file *file, int fd);

/* Where the first executable segments start in the file, each plus 1; 0 for one that it does not have. */
static inline void elf_file_code_offsets(const struct elf_file *file, uint32_t offsets[WIRE_CODE_OFFSETS_MAX])
{
    for (size_t i = 0; i < WIRE_CODE_OFFSETS_MAX; i++)
        offsets[i] = i < file->code_count && file->code[i].file.offset < UINT32_MAX
                         ? (uint32_t)file->code[i].file.offset + 1
                         : 0;
}

/* A descriptor for a copy of this process's vDSO, or -1. */
int elf_file_open_vdso(void);
