/* One ELF file's unwind tables: where they lie, and the row for a place in its code. */
#pragma once

#include "agent/unwind/eh_frame.h"
#include "agent/unwind/go_table.h"
#include "common/elf/elf_file.h"

struct file_tables {
    struct elf_segment code[4];
    size_t code_count; /* 0 unless the file is for the reader's machine */
    struct eh_frame eh_frame;
    struct go_table go;
    uint32_t go_pivots[TABLE_PIVOTS];
};

/* The tables must be zeros. */
void file_tables_locate(struct file_tables *tables, struct table_reader *reader);

/* `offset` is that of an instruction that was interrupted, or of a call's last byte. The row covers it. */
struct unwind_row file_tables_row(struct file_tables *tables, struct table_reader *reader, uint32_t offset,
                                  bool interrupted);
