#include "agent/run/flush.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/run/status.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

#define STALL_NS (5 * NS_PER_S)
#define PATIENCE_NS (20 * NS_PER_S)
#define LONGEST_NS (100 * NS_PER_S) /* more, however a slow link or a lying courier goes on */
#define PARKING_NS (10 * NS_PER_S)
#define ABANDONING_NS NS_PER_S
#define LOOK_NS (50 * NS_PER_MS)

enum {
    FAILURES_MAX = 3
};

static uint64_t unsettled(const struct delivery *delivery)
{
    return courier_link_sum(&delivery->link, courier_link_unsettled);
}

static bool can_spool(const struct delivery *delivery)
{
    return delivery->has_spool && !delivery->link.ledger->spool.failure;
}

static void skip_tables(struct delivery *delivery)
{
    struct shipper *shipper = &delivery->shipper;
    if (shipper_busy(shipper))
        log_warning("%zu symbol tables are left unsent; their frames gain names when a box next sends them",
                    shipper->wanted_count);
    while (shipper_busy(shipper))
        shipper_skip(shipper);
}

/* Waits for as long as batches keep being delivered, but past `patience_ns` only for those that have nowhere
 * else to go. False if some are left. */
static bool drain(struct delivery *delivery, int64_t patience_ns)
{
    const struct ledger *ledger = delivery->link.ledger;
    uint64_t delivered = UINT64_MAX;
    uint64_t failures = 0;
    int64_t stalled_ns = 0;
    for (int64_t limit_ns = patience_ns + LONGEST_NS;;) {
        int64_t now_ns = monotonic_ns();
        bool idle = !unsettled(delivery) && !ledger->spool.waiting_bytes;
        delivery_receive(delivery);
        if (now_ns >= patience_ns && !can_spool(delivery))
            skip_tables(delivery);
        if (idle && !shipper_busy(&delivery->shipper))
            return true;
        if (idle || ledger->bytes_delivered != delivered) {
            delivered = ledger->bytes_delivered;
            failures = ledger->failures;
            stalled_ns = now_ns + STALL_NS;
        }
        if (delivery->session->abandoning || now_ns >= LESSER(stalled_ns, limit_ns) ||
            ledger->failures - failures >= FAILURES_MAX ||
            (now_ns >= patience_ns && (can_spool(delivery) || !unsettled(delivery))))
            return false;
        session_serve(delivery->session, now_ns + LOOK_NS);
    }
}

/* Has the courier spool what it holds, and waits for that, and for tables until that time. */
static bool park(struct delivery *delivery, int64_t tables_until_ns)
{
    const struct spool_ledger *spool = &delivery->link.ledger->spool;
    uint64_t failures = spool->failures;
    int64_t limit_ns = monotonic_ns() + PARKING_NS;
    if (!delivery->has_spool)
        return false;
    courier_link_park(&delivery->link);
    for (int64_t now_ns; (now_ns = monotonic_ns()) < limit_ns && spool->failures == failures;) {
        if (delivery->session->abandoning)
            limit_ns = LESSER(limit_ns, now_ns + ABANDONING_NS);
        if (delivery->session->abandoning || now_ns >= tables_until_ns)
            skip_tables(delivery);
        else
            unconfirmed_tables_spool_next(&delivery->unconfirmed, &delivery->link, &delivery->shipper);
        if (!unsettled(delivery) && !shipper_busy(&delivery->shipper))
            return true;
        session_serve(delivery->session, now_ns + LOOK_NS);
    }
    return false;
}

static void log_ending(struct delivery *delivery, bool whole)
{
    struct status_totals totals = status_totals(delivery);
    char counts[128];
    snprintf(counts, sizeof(counts), "%" PRIu64 " samples seen, %" PRIu64 " delivered, %" PRIu64 " dropped",
             totals.seen, totals.delivered, totals.dropped);
    uint64_t waiting_bytes = delivery->link.ledger->spool.waiting_bytes;
    if (!whole)
        log_warning("stopped before everything was delivered: %s, and %" PRIu64 " lost now with %" PRIu64
                    " queued batches",
                    counts, totals.pending - totals.spooled, unsettled(delivery));
    if (waiting_bytes)
        log_info("stopped: %s, and %" PRIu64
                 " spooled. The next run sends the %s that wait in %s/" STATE_SPOOL_NAME,
                 counts, totals.spooled, units_size(waiting_bytes).text,
                 delivery->session->settings->state_dir);
    else if (whole)
        log_info("stopped: %s", counts);
}

int flush_run(struct delivery *delivery)
{
    courier_link_hurry(&delivery->link);
    bool delivered = drain(delivery, monotonic_ns() + PATIENCE_NS);
    bool whole = delivered || park(delivery, monotonic_ns() + PARKING_NS / 2);
    if (whole) {
        delivery_measure_memory(delivery);
        pipeline_balance(&delivery->session->pipeline);
        encoder_seal_closing(&delivery->encoder, delivery->session->sealed_ns);
        whole = (delivered && drain(delivery, monotonic_ns() + STALL_NS)) || park(delivery, 0);
    }
    log_ending(delivery, whole);
    /* A collector that is away is a box's everyday life. A file that cannot be written is a failure. */
    return !whole && delivery->session->settings->output[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
