/* One ELF file's sources of rows: where its tables lie, and the row for a place in its code. */
#pragma once

#include "agent/files/rows/code_search.h"
#include "agent/files/rows/eh_frame.h"
#include "agent/files/rows/go_table.h"

struct file_tables {
    struct segments segments; /* none unless the file is for the reader's machine */
    uint64_t entry;
    bool enters_thumb;
    struct sorted_index exidx; /* it has the pivots of eh_frame, which a file with one does not search */
    struct eh_frame eh_frame;
    struct eh_frame debug_frame;
    struct go_table go;
    struct waypoints waypoints;
};

/* What finding a row needs, whatever the file. */
struct row_workspace {
    struct table_reader reader;
    struct code_search search;
};

/* The tables must be zeros. */
void file_tables_locate(struct file_tables *tables, struct table_reader *reader);
