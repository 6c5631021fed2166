/* Works out from the batches themselves which spell each node is of, and what time it covers. */
#pragma once

#include "collector/sqlite/database.h"

/* Format 1 kept both for whole runs only. That is all there is to go by for a roll-up whose batches are gone.
 */
void describe_format_1(struct database *store);

/* For a store that has lost some of its spells. Nodes keep the time that they cover. */
void describe_again(struct database *store);
