/* Sends the symbol tables that have been asked for, a bounded step at a time, so that the rings are read in
 * between. Only code that the agent has itself seen can be asked for. */
#pragma once

#include "agent/attribute/attributor.h"
#include "agent/encode/sealer.h"
#include "agent/names/program_tables.h"
#include "agent/names/symbol_reader.h"

struct shipper {
    struct attributor *attributor;
    struct sealer *sealer;
    struct program_tables *programs; /* or NULL */
    struct build_id *wanted;         /* the first is being sent, if the reader is open */
    size_t wanted_count;
    struct symbol_reader *reader;
    WireSymbolChunk chunk;
    uint64_t last_offset;
};

void shipper_init(struct shipper *shipper, struct arena *arena, struct attributor *attributor,
                  struct sealer *sealer);

/* False if the queue of requests is full. A request is repeated with the next batch that needs it. */
bool shipper_want(struct shipper *shipper, const struct build_id *id);

static inline bool shipper_busy(const struct shipper *shipper)
{
    return shipper->wanted_count > 0;
}

/* Does about a millisecond's work, and seals at most one chunk. */
void shipper_step(struct shipper *shipper);

/* Gives up the first request, whether or not its table has been begun. */
void shipper_skip(struct shipper *shipper);

/* Gives up the table that is being sent, if there is one, since one of its chunks was lost. */
void shipper_abandon(struct shipper *shipper);
