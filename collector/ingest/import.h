/* Takes in files of batches. Whatever is whole is stored: a torn or damaged part is reported and skipped. */
#pragma once

#include "collector/store/store.h"

struct import_totals {
    size_t stored;
    size_t repeated;
    struct dictionary *runs; /* gets their ids, unless it is NULL */
    size_t damaged;          /* stretches of a file, not batches: what is damaged cannot be counted */
};

/* The path is a file, a folder of files such as a spool, a state folder, or "-" for standard input. Fails if
 * it cannot be read, holds no batch at all, or cannot be stored. */
int import_path(struct store *store, const char *path, struct import_totals *totals, struct error *error);
