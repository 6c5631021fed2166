/* Sends the symbol tables that have been asked for, a bounded step at a time, so that the rings are read in
 * between. Only code that the agent has itself seen can be asked for. */
#pragma once

#include "agent/files/symbol_job.h"
#include "agent/pipeline/attribute/modules.h"
#include "agent/pipeline/encode/sealer.h"

struct shipper {
    struct files *files;
    struct modules *modules;
    struct sealer *sealer;
    /* As files_open_symbols. It may also send the table in some other way, and return NO_SYMBOLS. */
    uint8_t (*open)(void *context, const struct build_id *id);
    void *context;
    struct build_id *wanted; /* the first is being sent, if the chunk has a source */
    size_t wanted_count;
    WireSymbolChunk chunk;
    uint64_t last_offset;
};

/* The owner sets what comes before `wanted`. */
void shipper_init(struct shipper *shipper, struct arena *arena);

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
