/* What passes between the sampler and the courier.
 *
 * A socket pair carries messages. To the courier: a sealed batch, or COURIER_HURRY. To the sampler: a
 * collector's Acknowledgement, which also wakes it to send more symbols.
 *
 * The ledger is a shared page that only the courier writes. Counts kept there need no message, so they cannot
 * be lost, and they outlive a courier that crashes. */
#pragma once

#include "agent/aggregate/books.h"
#include "common/batch.h"

/* The run is ending: retry at once. */
#define COURIER_HURRY 'H'

enum {
    COURIER_MESSAGE_MAX = 10 * 1024 /* to the sampler; an Acknowledgement with every wanted id fits */
};

struct class_ledger {
    _Atomic uint64_t batches_received;
    _Atomic uint64_t batches_settled; /* delivered or dropped */
    _Atomic uint64_t batches_delivered;
    _Atomic uint64_t items_received;
    _Atomic uint64_t items_delivered;
    _Atomic uint64_t items_dropped[DROP_REASONS];
};

struct ledger {
    struct class_ledger classes[BATCH_CLASSES];
    _Atomic uint64_t bytes_delivered;
    _Atomic uint64_t bytes_queued;
    _Atomic uint64_t failures;
    _Atomic int courier_pid;
    _Atomic bool output_closed; /* whoever read the output pipe has gone */
    char trouble[256];          /* why the last attempt failed, or "" if it did not */
};

void ledger_deliver(struct ledger *ledger, const struct batch_header *header);
void ledger_drop(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason);

/* Counts whatever an earlier courier still held as dropped. */
void ledger_write_off(struct ledger *ledger);
