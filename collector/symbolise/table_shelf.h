/* Keeps symbol tables in a file without a name, and searches them there. That is slower than memory, and far
 * quicker than loading a table again for each frame. */
#pragma once

#include <sys/types.h>

#include "collector/debuginfo/symbol_table.h"

/* Zero-initialised, it is empty. */
struct table_shelf {
    bool is_open;
    int fd;
    off_t size;
    struct buffer name;
};

struct shelved_table {
    off_t start;
    size_t symbol_bytes; /* 0 if it is not on the shelf */
    size_t name_bytes;
};

/* It allocates nothing. The table is not on the shelf if it is empty, or the file cannot be written. */
struct shelved_table table_shelf_put(struct table_shelf *shelf, const struct symbol_table *table);

/* False if the table cannot be read. The name is NULL if no symbol covers the offset, and lasts until the
 * next is asked for. */
bool table_shelf_find(struct table_shelf *shelf, const struct shelved_table *shelved, uint64_t offset,
                      const char **name);
void table_shelf_clear(struct table_shelf *shelf);
