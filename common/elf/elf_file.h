/* Where things lie in an ELF file. What the section headers do not say is taken from the program headers, so
 * a file loses nothing by having none. The file is read, never mapped, so one that shrinks or is corrupt
 * cannot crash its reader, and a large one costs no more memory than a small one. */
#pragma once

#include <elf.h>

#include "common/elf/build_id.h"
#include "common/elf/file_window.h"

/* Its size is 0 if the file has no such part. */
struct elf_range {
    uint64_t offset;
    uint64_t size;
};

struct elf_segment {
    struct elf_range file;
    uint64_t address;
};

enum {
    ELF_SEGMENTS_MAX = 8, /* of code, and of data */
    ELF_STUB_RANGES_MAX = 4,
};

struct elf_file {
    /* elf_file_read_headers leaves the id empty unless a note has one, and does not look for Go's table. */
    struct build_id id;
    uint8_t source; /* the richest names, as a WIRE_SOURCE */
    bool id_is_derived;
    bool id_is_in_segment; /* so it is found without section headers too */

    bool is_64_bit;
    uint16_t machine;
    uint64_t entry;
    uint64_t got_address; /* 0 if the file has no dynamic section */
    struct elf_range program_headers;
    struct elf_range section_headers;
    struct elf_segment code[ELF_SEGMENTS_MAX];
    size_t code_count;
    struct elf_segment data[ELF_SEGMENTS_MAX]; /* the other segments that are loaded */
    size_t data_count;

    struct elf_range symbols; /* .symtab, or else .dynsym */
    struct elf_range strings;
    struct elf_range packed_symbols; /* .gnu_debugdata */
    struct elf_range dynamic_symbols;
    struct elf_range dynamic_strings;
    struct elf_range call_relocations;           /* .rela.plt, or in a 32-bit file .rel.plt */
    struct elf_range data_relocations;           /* .rela.dyn */
    struct elf_range stubs[ELF_STUB_RANGES_MAX]; /* where there may be PLT stubs */
    struct elf_segment eh_frame;                 /* these two are known only from section headers */
    struct elf_segment debug_frame;
    struct elf_segment go_data[2]; /* where to look for the record that leads to Go's table, in order */
};

/* False if it is not a little-endian ELF file with code in it. A file without a build id has all its code
 * read, for an id to be derived from. */
bool elf_file_read(struct elf_file *file, int fd);

/* The same, but quicker, for a caller that needs neither the id nor the source. */
bool elf_file_read_headers(struct elf_file *file, int fd);

/* From an address to the end of what the file has of its segment. */
struct elf_range elf_file_range_at(const struct elf_file *file, uint64_t address);

/* The executable segment that holds an address, or NULL. */
const struct elf_segment *elf_file_code_at(const struct elf_file *file, uint64_t address);

/* A header by its number, in the 64-bit form. It is all zeros if the file has no such header. */
Elf64_Phdr elf_file_segment(const struct elf_file *file, int fd, struct file_window *window, size_t number);
Elf64_Shdr elf_file_section(const struct elf_file *file, int fd, struct file_window *window, size_t number);

static inline size_t elf_file_word_bytes(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t);
}

static inline size_t elf_file_symbol_bytes(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static inline size_t elf_file_relocation_bytes(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(Elf64_Rela) : sizeof(Elf32_Rel);
}

Elf64_Sym elf_file_symbol(const struct elf_file *file, struct cursor *cursor);

/* A number as wide as the file's addresses. */
uint64_t elf_file_word(const struct elf_file *file, struct cursor *cursor);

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
