#include "agent/courier/drops.h"

const char *const drop_reason_names[DROP_REASONS] = {
    [DROP_KERNEL_RING_FULL] = "kernel_ring_full",
    [DROP_MALFORMED_RECORD] = "malformed_record",
    [DROP_CGROUP_TABLE_FULL] = "cgroup_table_full",
    [DROP_COURIER_BUSY] = "courier_busy",
    [DROP_QUEUE_FULL] = "queue_full",
    [DROP_COLLECTOR_REFUSED] = "collector_refused",
    [DROP_COURIER_RESTART] = "courier_restart",
    [DROP_SPOOL_FULL] = "spool_full",
    [DROP_SPOOL_DAMAGED] = "spool_damaged",
};

uint64_t drops_sum(const struct drops *drops, bool sealed)
{
    uint64_t sum = 0;
    for (int reason = 0; reason < DROP_REASONS; reason++)
        sum += drop_is_sealed(reason) == sealed ? drops->count[reason] : 0;
    return sum;
}
