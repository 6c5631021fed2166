/* Reads the names that an ELF file has for its code, one at a time: its richest symbol table, then its PLT
 * stubs, then Go's own table if it has been stripped. Whatever a file claims, the reading ends. */
#pragma once

#include "common/elf/go_table.h"
#include "common/elf/plt.h"

#define ELF_STUB_SUFFIX "@plt"

enum symbol_result {
    SYMBOL_FOUND,
    SYMBOL_SKIPPED, /* an entry that is no function of this module */
    SYMBOLS_ENDED,
    SYMBOLS_FAILED,
};

enum size_kind {
    SIZE_STATED,
    SIZE_INFERRED,
    SIZE_UNKNOWN, /* as of assembly without .size; the size is what is left of the section */
};

struct elf_symbol {
    uint64_t address;
    uint64_t size;
    enum size_kind size_kind;
};

struct elf_symbols {
    const struct elf_file *file;
    int fd;
    char *name; /* of the symbol that was found last */
    size_t name_capacity;
    bool is_thumb;            /* the last symbol of the table */
    bool has_local_functions; /* so far; they come first. Without them, there is code between the symbols */

    size_t stage;
    uint64_t position; /* within the stage */
    uint64_t steps;
    uint64_t name_bytes;
    struct plt_search plt;
    struct go_location go;
    struct file_window entries;
    struct file_window strings;
};

/* The file, the descriptor and the room for a name stay the caller's. A name that does not fit is cut. */
void elf_symbols_begin(struct elf_symbols *symbols, const struct elf_file *file, int fd, char *name,
                       size_t name_capacity);
enum symbol_result elf_symbols_next(struct elf_symbols *symbols, struct elf_symbol *symbol);

/* Reads the file between two symbols, as file_window_at does. */
static inline struct cursor elf_symbols_view(struct elf_symbols *symbols, uint64_t offset, size_t wanted)
{
    return file_window_at(&symbols->strings, symbols->fd, offset, wanted);
}
