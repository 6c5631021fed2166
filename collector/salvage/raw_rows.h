/* Reads a table's rows straight from a database's file, and passes over damage, at which SQLite would stop.
 */
#pragma once

#include "collector/base/buffer.h"
#include "common/wire.h"

enum {
    RAW_COLUMNS_MAX = 64
};

struct raw_file {
    int fd;
    uint32_t page_count;
    int64_t damaged_pages; /* that have been met */
};

struct raw_value {
    int type; /* SQLITE_NULL, SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB */
    int64_t number;
    WireBytes bytes;
};

/* Its columns are in the order in which they are stored. */
struct raw_row {
    bool has_rowid;
    int64_t rowid;
    size_t count;
    struct raw_value values[RAW_COLUMNS_MAX];
};

typedef void raw_row_visitor(void *context, const struct raw_row *row);

/* In no order. A long row whose later pages are damaged may have wrong bytes. */
void raw_rows(struct raw_file *file, uint32_t root, raw_row_visitor *visit, void *context);
