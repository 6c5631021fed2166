/* Keeps a folder's store within --max-size. What is least missed goes first. */
#pragma once

#include "collector/sqlite/chores.h"

/* Rolling up makes room at no loss of samples, so it comes before deleting them, however far over its cap a
 * store starts. But it must not let a busy store grow without bound. */
bool cap_allows_rolling(const struct tidying *tidying);

/* Deletes a little if the store is over its cap, and returns whether it has. While roll-ups are being made,
 * that is only their detail. */
bool cap_make_room(const struct tidying *tidying, bool rolling);
