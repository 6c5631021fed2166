/* What passes between the sampler and the courier.
 *
 * A socket pair carries messages. To the courier: a sealed batch, or a command of one byte. To the sampler: a
 * collector's Acknowledgement, which also wakes it to send more symbols.
 *
 * The ledger is a shared page that only the courier writes, and that the sampler does not trust. Counts kept
 * there need no message, so they cannot be lost, and they outlive a courier that crashes. */
#pragma once

#include "agent/courier/drops.h"
#include "common/batch.h"

/* The run is ending: retry at once. */
#define COURIER_HURRY 'H'
/* The run will wait no longer: leave the uplink alone, and spool everything. */
#define COURIER_PARK 'P'

enum {
    COURIER_MESSAGE_MAX = 10 * 1024 /* to the sampler; an Acknowledgement with every wanted id fits */
};

/* Of this run. Each item received is in the queue, spooled, delivered or dropped. */
struct class_ledger {
    _Atomic uint64_t batches_received;
    _Atomic uint64_t batches_settled; /* delivered, dropped or spooled */
    _Atomic uint64_t batches_dropped;
    _Atomic uint64_t items_received;
    _Atomic uint64_t items_spooled; /* now */
    _Atomic uint64_t items_delivered;
    _Atomic uint64_t items_dropped[DROP_REASONS];
    _Atomic uint64_t earlier_dropped[DROP_REASONS]; /* items that earlier runs had spooled */
};

struct spool_ledger {
    _Atomic uint64_t segment; /* where the next batch to send is looked for */
    _Atomic uint64_t offset;
    _Atomic uint64_t waiting_bytes;
    _Atomic uint64_t disk_bytes;
    _Atomic uint64_t damaged; /* parts of files */
    _Atomic uint64_t evicted; /* batches */
    _Atomic uint64_t failures;
    _Atomic int failure;      /* the errno of the last write, or 0 */
    _Atomic int64_t since_ns; /* when new batches began to be spooled, or 0 if they are not */
    _Atomic uint64_t table_room_bytes;
    _Atomic uint32_t table_count;
    _Atomic uint64_t table_keys[128]; /* of the symbol tables that are in the spool */
};

struct ledger {
    struct class_ledger classes[BATCH_CLASSES];
    struct spool_ledger spool;
    uint8_t run[BATCH_RUN_BYTES];
    _Atomic uint64_t bytes_delivered;
    _Atomic uint64_t bytes_queued;
    _Atomic uint64_t failures;
    _Atomic int64_t boot_epoch_ns; /* when the box booted by the collector's clock, or 0 */
    _Atomic int courier_pid;
    _Atomic bool output_closed; /* whoever read the output pipe has gone */
    char trouble[256];          /* why the last attempt failed, or "" if it did not */
};

_Static_assert(sizeof(struct ledger) <= 4096, "the ledger is one page");

/* The three ways out of the queue. */
void ledger_deliver(struct ledger *ledger, const struct batch_header *header);
void ledger_drop(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason);
void ledger_spool(struct ledger *ledger, const struct batch_header *header);

/* The two ways out of the spool. The batch may be of an earlier run. */
void ledger_deliver_spooled(struct ledger *ledger, const struct batch_header *header);
void ledger_drop_spooled(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason);

/* Counts whatever an earlier courier still held in memory as dropped. */
void ledger_write_off(struct ledger *ledger);

/* The spool is empty, so whatever should still be in it was lost to damage. */
void ledger_write_off_spooled(struct ledger *ledger);
