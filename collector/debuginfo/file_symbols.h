/* Fills a symbol table from a program or a library, with the reader that boxes use. */
#pragma once

#include "collector/debuginfo/symbol_table.h"
#include "common/elf/elf_file.h"

/* Adds every name that the file has, by address. */
void file_symbols_add(struct symbol_table *table, const struct elf_file *file, int fd);

/* Adds the names of a .gnu_debugdata that a box has sent, by offset. The offsets are those of the executable
 * segments of the file that it was in. False if it is damaged or too large. */
bool file_symbols_add_packed(struct symbol_table *table, const struct buffer *packed,
                             const uint64_t code_offsets[ELF_SEGMENTS_MAX]);
