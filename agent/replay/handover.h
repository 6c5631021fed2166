/* A replay's way to the courier. Unlike a box, a replay can wait: it hands over a batch only once the one
 * before is delivered, and stops at the first that is not. So none is dropped, and a collector that holds
 * another version of the run is left as it was. */
#pragma once

#include "agent/replay/progress.h"
#include "agent/session/courier_link.h"

struct handover {
    struct courier_link link;
    int64_t patience_ns; /* for a destination that keeps failing */
    uint64_t total_bytes;
    struct progress progress;
    int result;
    struct error error;
};

/* SIGTERM and SIGINT must be blocked; they stop the replay. */
void handover_start(struct handover *handover, int socket, const struct ledger *ledger, int64_t patience_ns,
                    uint64_t total_bytes);

/* The replay_hooks, whose context is the handover. */
void handover_send(void *context, const struct batch_header *header, const uint8_t *batch);
int handover_tick(void *context, uint64_t done_bytes, struct error *error);

/* Waits for the last batch. */
int handover_finish(struct handover *handover, struct error *error);
