/* The courier process: queues the sampler's batches and delivers them, retrying until each is acknowledged.
 * While the uplink is down it keeps them in the spool. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/courier/route.h"

struct courier_setup {
    int socket;
    struct ledger *ledger;
    struct route *route;
    int routes;    /* brings a new route on SIGHUP; may be -1 */
    int output_fd; /* -1 if batches go to the collector */
    size_t queue_bytes;
    int spool_fd;
    uint64_t spool_bytes; /* 0 for no spool */
    const char *device;   /* needed only with a spool */
};

/* What the courier allocates for a queue of that size. */
size_t courier_bytes(size_t queue_bytes);

/* Runs until the sampler closes its end. Returns an exit status. */
int courier_run(const struct courier_setup *setup);
