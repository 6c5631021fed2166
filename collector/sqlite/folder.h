/* The folder that holds a store. */
#pragma once

#include "collector/base/buffer.h"

#define DATABASE_FILE "perfmote.db"
#define DATABASE_DRAFT_ENDING ".unfinished" /* of its name until it is whole */

/* Makes it and those above it. A failure shows when a file is opened there. */
void folder_make(const char *folder);

/* Appends the path of a file in it, and gives the buffer's text. */
const char *folder_path(struct buffer *path, const char *folder, const char *name);
