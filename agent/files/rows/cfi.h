/* Runs DWARF's call frame instructions for one function, up to one address. */
#pragma once

#include "agent/files/rows/table_reader.h"

/* What a CIE says for the functions that refer to it. */
struct cfi_common {
    uint64_t offset; /* in the file; 0 if none has been read */
    uint64_t code_factor;
    uint64_t data_factor;
    uint64_t return_register;
    uint8_t pointer_encoding;
    bool augmented;
    struct unwind_row first;
};

/* Instructions, by their offsets in the file. */
struct cfi_program {
    uint64_t at;
    uint64_t end;
};

/* Changes the row, which is the one at the span's start, into the one at `pc`, and narrows the span to where
 * that holds. False if the instructions are damaged, or of an unknown kind. */
bool cfi_run(struct table_reader *reader, const struct cfi_common *common, struct cfi_program program,
             uint64_t pc, struct row_span *span, struct unwind_row *row);
