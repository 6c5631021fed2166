/* Makes rows that have been copied past damage agree with one another again. It suits every format. */
#pragma once

#include "collector/sqlite/database.h"

/* Bodies and chunks that nothing refers to any more are left as they are. */
void mend_rows(struct database *store, int version);
