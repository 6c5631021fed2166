/* Keeps a store able to delete on a full disk, although deleting is a write, and needs room in the log.
 *
 * - A write commits only once the database's file has room for its pages, so the log can always be emptied.
 * - While the disk is short of room, the log is emptied after each write.
 * - A file beside the database holds room that only deleting may use.
 *
 * All but the first two of these functions need the writers' turn. */
#pragma once

#include "collector/sqlite/database.h"

/* Whether the disk has less room left than the reserve. */
bool reserve_is_needed(const struct database *store);

/* How much a write that deletes may put in the log. */
int64_t reserve_room_bytes(const struct database *store);

/* Returns false if the disk has no room for it. */
bool reserve_fill(struct database *store);

/* Gives the reserve back to the disk, if it is needed. */
void reserve_draw(struct database *store);

/* Before a commit. Fails the store if the disk is full. */
void reserve_pages(struct database *store);

/* After a write, whether it was committed or not. */
void reserve_settle(struct database *store);
