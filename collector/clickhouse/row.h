/* One row of `batches` or of `hours`, without its samples. */
#pragma once

#include "collector/clickhouse/client.h"

#define ROW_COLUMNS                                                                                          \
    "first, sequence, checksum, start_ns, opens_ns, end_ns, items, items_total, bytes, "                     \
    "version, " CLICKHOUSE_SPELL_KEY ", uncertain, day, odd, coverage"
#define BATCH_ROW_COLUMNS ROW_COLUMNS ", received_ns > 0, events"
#define HOUR_ROW_COLUMNS ROW_COLUMNS

enum {
    PLACE_IN_HOURS = 0, /* that of a row of `batches` is its version */
    ODD_OF_HOURS = 2,
};

/* Reads those columns into all of a row but its run, and returns its coverage, which may be in `scratch`. */
WireBytes clickhouse_read_row(struct clickhouse *store, struct cursor *rows, struct row *row,
                              struct buffer *scratch);
