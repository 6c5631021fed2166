#include <errno.h>

#include "collector/store/backend.h"

int clickhouse_open(struct store **opened, const char *urls, enum store_mode mode, struct error *error)
{
    (void)urls, (void)mode;
    *opened = NULL;
    return error_set(error, ENOSYS, "this build has no ClickHouse store; give --data DIR");
}
