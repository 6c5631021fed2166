#include "agent/sampler/flush.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/sampler/status.h"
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

static uint64_t unsettled(const struct sampler *sampler)
{
    return courier_link_sum(&sampler->link, courier_link_unsettled);
}

static bool can_spool(const struct sampler *sampler)
{
    return sampler->state.spool.cap_bytes && !sampler->link.ledger->spool.failure;
}

static void skip_tables(struct sampler *sampler)
{
    struct shipper *shipper = &sampler->capture.shipper;
    if (shipper_busy(shipper))
        log_warning("%zu symbol tables are left unsent; their frames gain names when a box next sends them",
                    shipper->wanted_count);
    while (shipper_busy(shipper))
        shipper_skip(shipper);
}

/* Waits for as long as batches keep being delivered, but past `patience_ns` only for those that have nowhere
 * else to go. False if some are left. */
static bool drain(struct sampler *sampler, int64_t patience_ns)
{
    const struct ledger *ledger = sampler->link.ledger;
    uint64_t delivered = UINT64_MAX;
    uint64_t failures = 0;
    int64_t stalled_ns = 0;
    for (int64_t limit_ns = patience_ns + LONGEST_NS;;) {
        int64_t now_ns = monotonic_ns();
        bool idle = !unsettled(sampler) && !ledger->spool.waiting_bytes;
        courier_link_receive(&sampler->link, &sampler->capture.shipper);
        if (now_ns >= patience_ns && !can_spool(sampler))
            skip_tables(sampler);
        if (idle && !shipper_busy(&sampler->capture.shipper))
            return true;
        if (idle || ledger->bytes_delivered != delivered) {
            delivered = ledger->bytes_delivered;
            failures = ledger->failures;
            stalled_ns = now_ns + STALL_NS;
        }
        if (sampler->abandoning || now_ns >= LESSER(stalled_ns, limit_ns) ||
            ledger->failures - failures >= FAILURES_MAX ||
            (now_ns >= patience_ns && (can_spool(sampler) || !unsettled(sampler))))
            return false;
        sampler_serve(sampler, now_ns + LOOK_NS);
    }
}

/* Has the courier spool what it holds, and waits for that, and for tables until that time. */
static bool park(struct sampler *sampler, int64_t tables_until_ns)
{
    const struct spool_ledger *spool = &sampler->link.ledger->spool;
    uint64_t failures = spool->failures;
    int64_t limit_ns = monotonic_ns() + PARKING_NS;
    if (!sampler->state.spool.cap_bytes)
        return false;
    courier_link_park(&sampler->link);
    for (int64_t now_ns; (now_ns = monotonic_ns()) < limit_ns && spool->failures == failures;) {
        if (sampler->abandoning)
            limit_ns = LESSER(limit_ns, now_ns + ABANDONING_NS);
        if (sampler->abandoning || now_ns >= tables_until_ns)
            skip_tables(sampler);
        else
            unconfirmed_tables_spool_next(&sampler->unconfirmed, &sampler->link, &sampler->capture.shipper);
        if (!unsettled(sampler) && !shipper_busy(&sampler->capture.shipper))
            return true;
        sampler_serve(sampler, now_ns + LOOK_NS);
    }
    return false;
}

static void log_ending(struct sampler *sampler, bool whole)
{
    struct status_totals totals = status_totals(sampler);
    char counts[128];
    snprintf(counts, sizeof(counts), "%" PRIu64 " samples seen, %" PRIu64 " delivered, %" PRIu64 " dropped",
             totals.seen, totals.delivered, totals.dropped);
    uint64_t waiting_bytes = sampler->link.ledger->spool.waiting_bytes;
    if (!whole)
        log_warning("stopped before everything was delivered: %s, and %" PRIu64 " lost now with %" PRIu64
                    " queued batches",
                    counts, totals.pending - totals.spooled, unsettled(sampler));
    if (waiting_bytes)
        log_info("stopped: %s, and %" PRIu64
                 " spooled. The next run sends the %s that wait in %s/" STATE_SPOOL_NAME,
                 counts, totals.spooled, units_size(waiting_bytes).text, sampler->settings->state_dir);
    else if (whole)
        log_info("stopped: %s", counts);
}

int flush_run(struct sampler *sampler)
{
    courier_link_hurry(&sampler->link);
    bool delivered = drain(sampler, monotonic_ns() + PATIENCE_NS);
    bool whole = delivered || park(sampler, monotonic_ns() + PARKING_NS / 2);
    if (whole) {
        status_measure_memory(sampler);
        pipeline_close(&sampler->capture.pipeline, sampler->capture.sealed_ns);
        whole = (delivered && drain(sampler, monotonic_ns() + STALL_NS)) || park(sampler, 0);
    }
    log_ending(sampler, whole);
    /* A collector that is away is a box's everyday life. A file that cannot be written is a failure. */
    return !whole && sampler->settings->output[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
