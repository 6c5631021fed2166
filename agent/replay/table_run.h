/* Which symbol tables a replay sends depends on this machine's files, and on what the output holds already.
 * So each table is a run of its own, and the capture's run is the same with or without it. */
#pragma once

#include "agent/pipeline/encode/written_tables.h"
#include "common/hash.h"

struct run_place {
    uint8_t run[BATCH_RUN_BYTES];
};

/* Puts the sealer in the run of a table, whose content `key` must decide. Returns the way back. */
struct run_place table_run_enter(struct sealer *sealer, uint64_t key);
void table_run_leave(struct sealer *sealer, struct run_place place);
