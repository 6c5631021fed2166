/* Lets one connection at a time write to a folder's store or checkpoint it, whatever its process.
 *
 * SQLite's own locks let a checkpoint run beside a write. Before 3.51.3, a checkpoint that starts just as
 * that write starts the log anew marks frames as copied that are not, and their transactions are lost. The
 * checkpoint of a connection that closes needs no turn: SQLite makes it only when no other is open. */
#pragma once

#include "collector/sqlite/database.h"

/* Fails the store if another keeps the turn for long. A temporary store always has it. */
void turn_take(struct database *store);
void turn_give_up(struct database *store);

/* As database_begin_write, for a write that frees room, and so may use the reserve. */
void database_begin_deleting(struct database *store);
