#include "agent/sampler/flush.h"

#include <inttypes.h>
#include <stdlib.h>

#include "agent/sampler/status.h"
#include "common/clock.h"
#include "common/log.h"

#define STALL_NS (5 * NS_PER_S)
#define TABLES_NS (20 * NS_PER_S)
#define LOOK_NS (50 * NS_PER_MS)

enum {
    FAILURES_MAX = 3
};

static uint64_t unsettled(const struct sampler *sampler)
{
    uint64_t count = 0;
    for (int class = 0; class < BATCH_CLASSES; class ++)
        count += courier_link_unsettled(&sampler->link, class);
    return count;
}

/* Waits for as long as batches keep being delivered. False if the destination is out of reach. */
static bool drain(struct sampler *sampler, int64_t tables_until_ns)
{
    const struct ledger *ledger = sampler->link.ledger;
    uint64_t delivered = UINT64_MAX;
    uint64_t failures = 0;
    int64_t stalled_ns = 0;
    for (;;) {
        int64_t now_ns = monotonic_ns();
        bool idle = !unsettled(sampler);
        courier_link_receive(&sampler->link, &sampler->capture.shipper);
        if (now_ns >= tables_until_ns && shipper_busy(&sampler->capture.shipper))
            log_warning(
                "%zu symbol tables are left unsent; their frames gain names when a box next sends them",
                sampler->capture.shipper.wanted_count);
        while (now_ns >= tables_until_ns && shipper_busy(&sampler->capture.shipper))
            shipper_skip(&sampler->capture.shipper);
        if (idle && !shipper_busy(&sampler->capture.shipper))
            return true;
        if (idle || ledger->bytes_delivered != delivered) {
            delivered = ledger->bytes_delivered;
            failures = ledger->failures;
            stalled_ns = now_ns + STALL_NS;
        }
        if (sampler->abandoning || now_ns >= stalled_ns || ledger->failures - failures >= FAILURES_MAX)
            return false;
        sampler_serve(sampler, now_ns + LOOK_NS);
    }
}

int flush_run(struct sampler *sampler)
{
    courier_link_hurry(&sampler->link);
    bool whole = drain(sampler, monotonic_ns() + TABLES_NS);
    if (whole) {
        status_measure_memory(sampler);
        pipeline_close(&sampler->capture.pipeline, sampler->capture.sealed_ns);
        whole = drain(sampler, 0);
    }
    struct status_totals totals = status_totals(sampler);
    if (whole) {
        log_info("stopped: %" PRIu64 " samples seen, %" PRIu64 " delivered, %" PRIu64 " dropped", totals.seen,
                 totals.delivered, totals.dropped);
        return EXIT_SUCCESS;
    }
    log_warning("stopped before everything was delivered: %" PRIu64 " samples seen, %" PRIu64
                " delivered, %" PRIu64 " dropped, and %" PRIu64 " lost now with %" PRIu64 " queued batches",
                totals.seen, totals.delivered, totals.dropped, totals.pending, unsettled(sampler));
    /* A collector that is away is a box's everyday life. A file that cannot be written is a failure. */
    return sampler->settings->output[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
