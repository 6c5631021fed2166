/* Deletes roots, and leaves marks in their place. store/retention.h says what marks are for. */
#pragma once

#include "collector/sqlite/nodes.h"

/* Within a write. Returns how many rows it has deleted. */
int64_t forest_expire(const struct forest *forest, const struct node *root);
