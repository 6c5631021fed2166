/* Go writes no .eh_frame, and a function without locals has no frame pointer either. But the runtime's own
 * table, which stripping leaves, gives the depth of the stack at every instruction. This reads that of
 * Go 1.18 and later. */
#pragma once

#include "agent/unwind/table_reader.h"

struct go_table {
    struct sorted_index index; /* its count is 0 if the file has no such table */
    uint64_t values_offset;
    uint8_t quantum;
    uint8_t flags_offset; /* in a function's record */
};

void go_table_read_header(struct go_table *table, struct table_reader *reader, uint64_t offset,
                          uint64_t text_address);

/* False, with the row as it was, for code that the table lacks, or that switches stacks. */
bool go_table_find(const struct go_table *table, struct table_reader *reader, uint32_t pivots[TABLE_PIVOTS],
                   uint64_t pc, struct unwind_row *row, struct row_span *span);
