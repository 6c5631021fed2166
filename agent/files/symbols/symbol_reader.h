/* Reads the function symbols of an ELF file, or of the kernel or one of its modules, one at a time. */
#pragma once

#include "agent/linux/kernel_image.h"
#include "agent/linux/small_file.h"
#include "common/elf/symbols.h"

enum {
    SYMBOL_NAME_MAX = 1023 /* a longer name is cut */
};

struct symbol {
    uint64_t offset;
    uint32_t size;
    const char *name; /* valid until the next read */
    bool size_is_inferred;
};

struct symbol_reader {
    uint8_t source; /* a WIRE_SOURCE; NO_SYMBOLS while the reader is closed */
    union {
        struct {
            int fd;
            struct elf_file file;
            struct elf_symbols symbols;
            uint32_t instructions_decoded;
            uint64_t packed_position;
            char name[SYMBOL_NAME_MAX + 1];
        } elf;
        struct {
            struct lines lines;
            uint64_t start;
            uint64_t size;
            char module[64];
            uint64_t plt; /* the address of a module's call stubs, until they have been given a name */
            bool found_any;
            bool still_loaded;
        } kernel;
    };
};

/* Takes over the descriptor. False unless the file has that build id, and symbols. */
bool symbol_reader_open_elf(struct symbol_reader *reader, int fd, const struct build_id *id);

/* The range's name is the module's, or "" for the kernel itself. */
bool symbol_reader_open_kernel(struct symbol_reader *reader, const struct kernel_range *range);

enum symbol_result symbol_reader_next(struct symbol_reader *reader, struct symbol *symbol);

/* The next bytes of an ELF file's .gnu_debugdata, which the collector unpacks. Returns how many, 0 at their
 * end or if there are none, or -1. */
ssize_t symbol_reader_packed(struct symbol_reader *reader, uint8_t *bytes, size_t capacity);

/* Where each executable segment starts in the ELF file. Returns how many there are. */
size_t symbol_reader_code_offsets(const struct symbol_reader *reader, uint64_t offsets[ELF_SEGMENTS_MAX]);

void symbol_reader_close(struct symbol_reader *reader);
