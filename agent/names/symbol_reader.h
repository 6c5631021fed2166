/* Reads the function symbols of an ELF file, or of the kernel or one of its modules, one at a time. */
#pragma once

#include "agent/linux/files.h"
#include "agent/linux/kernel_image.h"
#include "common/elf/elf_file.h"

enum {
    SYMBOL_NAME_MAX = 1023 /* a longer name is cut */
};

struct symbol {
    uint64_t offset;
    uint32_t size;
    const char *name; /* valid until the next read */
};

enum symbol_result {
    SYMBOL_FOUND,
    SYMBOL_SKIPPED, /* an entry that is no function of this module */
    SYMBOLS_ENDED,
    SYMBOLS_FAILED,
};

struct symbol_reader {
    uint8_t source; /* a WIRE_SOURCE; NO_SYMBOLS while the reader is closed */
    union {
        struct {
            int fd;
            struct elf_file file;
            uint64_t position;
            struct file_window entries;
            struct file_window strings;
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
void symbol_reader_close(struct symbol_reader *reader);
