#include "agent/courier/ledger.h"

void ledger_deliver(struct ledger *ledger, const struct batch_header *header)
{
    struct class_ledger *class = &ledger->classes[header->class];
    ledger->bytes_delivered += batch_bytes(header);
    class->items_delivered += header->items;
    class->batches_delivered++;
    class->batches_settled++;
}

void ledger_drop(struct ledger *ledger, const struct batch_header *header, enum drop_reason reason)
{
    ledger->classes[header->class].items_dropped[reason] += header->items;
    ledger->classes[header->class].batches_settled++;
}

void ledger_write_off(struct ledger *ledger)
{
    for (struct class_ledger *class = ledger->classes; class < ledger->classes + BATCH_CLASSES; class ++) {
        uint64_t held = class->items_received - class->items_delivered;
        for (int reason = 0; reason < DROP_REASONS; reason++)
            held -= class->items_dropped[reason];
        class->items_dropped[DROP_COURIER_RESTART] += held;
        class->batches_settled = class->batches_received;
    }
    ledger->bytes_queued = 0;
}
