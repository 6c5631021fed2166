/* The tables of a folder's store, and the way to them from each released format. */
#pragma once

#include "collector/sqlite/database.h"

enum {
    SCHEMA_VERSION = 2,
    SCHEMA_APPLICATION_ID = 0x50464d54, /* "PFMT" */
};

/* Within a write. Version 0 is an empty database. */
void schema_migrate(struct database *store, int from, int to);
