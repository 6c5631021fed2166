/* Finds a function's entry in .eh_frame or .debug_frame, and the row for an address in it. What is kept of a
 * file has one size, however large the file is. */
#pragma once

#include "agent/files/rows/cfi.h"

struct eh_frame {
    uint64_t offset;
    uint64_t size; /* 0 if the file has none */
    uint64_t address;
    struct sorted_index index; /* from .eh_frame_hdr; its count is 0 without one */
    struct row_span code;      /* without one, this is cut into buckets */
    union {
        uint32_t pivots[TABLE_PIVOTS];
        struct {
            uint32_t start; /* the part of the section that has the entries for one bucket */
            uint32_t end;
        } buckets[TABLE_PIVOTS / 2];
    };
    struct cfi_common commons[3]; /* the last that were used */
    uint8_t next_common;
    bool is_for_debuggers; /* .debug_frame, whose entries refer to a CIE in another way */
    bool damaged;
};

/* Reads .eh_frame_hdr, and returns the address of .eh_frame, or 0. */
uint64_t eh_frame_read_header(struct eh_frame *table, struct table_reader *reader, uint64_t offset,
                              uint64_t address);

/* For a file without that header, as a static link leaves it: reads the section through once. */
void eh_frame_survey(struct eh_frame *table, struct table_reader *reader, struct row_span code);

/* The row's kind tells how it went. `function` is set with the span, for a row that has rules. */
void eh_frame_find(struct eh_frame *table, struct table_reader *reader, uint64_t pc, struct unwind_row *row,
                   struct row_span *span, struct row_span *function);
