/* Go writes no .eh_frame, and a function without locals has no frame pointer either. But the runtime's own
 * table, which stripping leaves, gives the depth of the stack at every instruction. This reads that of
 * Go 1.18 and later. */
#pragma once

#include "agent/files/rows/table_reader.h"
#include "common/elf/go_table.h"

struct go_table {
    struct sorted_index index; /* its count is 0 if the file has no such table */
    uint64_t values_offset;
    uint8_t quantum;
    uint8_t flags_offset; /* in a function's record */
    uint32_t pivots[TABLE_PIVOTS];
};

void go_table_read_header(struct go_table *table, struct table_reader *reader,
                          const struct go_location *location);

/* False for code that the table lacks. */
bool go_table_find(struct go_table *table, struct table_reader *reader, uint64_t pc, struct unwind_row *row,
                   struct row_span *span);
