#include "agent/courier/ledger.h"

#include <string.h>

void ledger_deliver(struct ledger *ledger, const struct batch_header *header)
{
    struct class_ledger *class = &ledger->classes[header->class];
    ledger->bytes_delivered += batch_bytes(header);
    class->items_delivered += header->items;
    class->batches_settled++;
}

void ledger_drop(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason)
{
    struct class_ledger *class = &ledger->classes[header->class];
    class->items_dropped[reason] += header->items;
    class->batches_dropped++;
    class->batches_settled++;
}

void ledger_spool(struct ledger *ledger, const struct batch_header *header)
{
    struct class_ledger *class = &ledger->classes[header->class];
    class->items_spooled += header->items;
    class->batches_settled++;
}

static bool is_of_this_run(const struct ledger *ledger, const struct batch_header *header)
{
    return memcmp(header->run, ledger->run, sizeof(ledger->run)) == 0;
}

/* A courier that died as it spooled a batch has left that batch written off, and it may not count twice. */
static uint64_t unspool(struct class_ledger *class, uint64_t items)
{
    items = LESSER(items, class->items_spooled);
    class->items_spooled -= items;
    return items;
}

void ledger_deliver_spooled(struct ledger *ledger, const struct batch_header *header)
{
    struct class_ledger *class = &ledger->classes[header->class];
    ledger->bytes_delivered += batch_bytes(header);
    if (is_of_this_run(ledger, header))
        class->items_delivered += unspool(class, header->items);
}

void ledger_drop_spooled(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason)
{
    struct class_ledger *class = &ledger->classes[header->class];
    if (!is_of_this_run(ledger, header)) {
        class->earlier_dropped[reason] += header->items;
        return;
    }
    class->items_dropped[reason] += unspool(class, header->items);
    class->batches_dropped++;
}

void ledger_write_off(struct ledger *ledger)
{
    for (struct class_ledger *class = ledger->classes; class < ledger->classes + BATCH_CLASSES; class ++) {
        uint64_t placed = class->items_delivered + class->items_spooled;
        for (int reason = 0; reason < DROP_REASONS; reason++)
            placed += class->items_dropped[reason];
        class->items_dropped[DROP_COURIER_RESTART] += GREATER(class->items_received, placed) - placed;
        class->batches_dropped += class->batches_received - class->batches_settled;
        class->batches_settled = class->batches_received;
    }
    ledger->bytes_queued = 0;
    ledger->spool.since_ns = 0;
}

void ledger_write_off_spooled(struct ledger *ledger)
{
    for (struct class_ledger *class = ledger->classes; class < ledger->classes + BATCH_CLASSES; class ++)
        class->items_dropped[DROP_SPOOL_DAMAGED] += unspool(class, UINT64_MAX);
}
