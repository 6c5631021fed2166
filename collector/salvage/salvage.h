/* Makes a sound store of all that can still be read of a damaged one, of any released format. */
#pragma once

#include "common/error.h"

struct salvaged {
    int64_t batches; /* of measurements and events */
    int64_t damaged; /* pages and rows that were passed over */
};

/* Nothing may be writing to the store. */
int salvage(const char *folder, const char *new_folder, struct salvaged *salvaged, struct error *error);
