/* Finds one unwind row in a module's file. */
#pragma once

#include "agent/files/files.h"
#include "agent/files/rows/file_tables.h"

struct unwound_file {
    struct lru_entry entry;
    uint64_t subject;
    int64_t effort_left;
    uint64_t credited_walks;
    bool located;
    struct file_tables tables;
};

struct row_question {
    const struct machine *machine;
    uint32_t offset;
    enum row_use use;
    uint64_t walks; /* so far. Each earns every file some effort */
};

/* As row_sources_find. A row without a size says why there is none for now. */
struct unwind_row files_find_row(struct files *files, const struct module *module,
                                 struct row_question question);
