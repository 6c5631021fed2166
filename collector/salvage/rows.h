/* Copies the rows of a damaged file. Its schema may be gone too, so a row's table is told by its shape. */
#pragma once

#include "collector/salvage/raw_rows.h"
#include "collector/sqlite/database.h"

/* The format that the rows are of, or 0 if there are none. */
int rows_find_version(struct raw_file file);

/* Into an empty store of that format. Batches whose checksums fail are left out. */
void rows_copy(struct raw_file *file, struct database *target);
