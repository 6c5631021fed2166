/* The rows that samples have needed lately, of which there is a fixed number. A file is asked only for a row
 * that is not here. */
#pragma once

#include "agent/files/row_job.h"

struct row_cache {
    struct files *files;
    struct unwind_row *rows;
    uint32_t set_count;
    uint64_t walks;
    struct unwind_row absent; /* the last answer that was no row to keep */
};

void row_cache_init(struct row_cache *cache, struct arena *arena, uint32_t rows, struct files *files);

/* As files_find_row. The row is valid until the next call. */
const struct unwind_row *row_cache_find(struct row_cache *cache, const struct machine *machine,
                                        const struct module *module, uint64_t offset, enum row_use use);
