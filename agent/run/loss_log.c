#include "agent/run/loss_log.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"

#define WARNING_GAP_NS (60 * NS_PER_S)

void loss_log_update(struct loss_log *log, const struct books *books, bool rationed, int64_t now_ns)
{
    limitations_log(books->limitations, &log->logged);
    if (log->warned_ns && now_ns - log->warned_ns < WARNING_GAP_NS)
        return;
    const struct books *warned = &log->warned;
    uint64_t samples = books->samples_dropped.count[DROP_KERNEL_RING_FULL] -
                       warned->samples_dropped.count[DROP_KERNEL_RING_FULL];
    uint64_t sideband = books->sideband_lost - warned->sideband_lost;
    if (rationed || books->sideband_rationed_ns != warned->sideband_rationed_ns)
        sideband = 0; /* that has had its own warning, and more memory would not help */
    uint64_t throttles = books->throttles - warned->throttles;
    if (samples || sideband)
        log_warning("the rings overflowed: the kernel lost %" PRIu64 " samples and %" PRIu64
                    " sideband records. Raise --memory, lower --frequency, or use --unwind fp",
                    samples, sideband);
    if (throttles)
        log_warning("the kernel throttled sampling %" PRIu64
                    " times, so some time has no samples. If that goes on, lower --frequency",
                    throttles);
    uint64_t events = books->events_dropped.count[DROP_CGROUP_TABLE_FULL] -
                      warned->events_dropped.count[DROP_CGROUP_TABLE_FULL];
    if (events)
        log_warning("%" PRIu64
                    " cgroups that did not fit the table were removed, and have no event. Raise --memory",
                    events);
    if (samples || sideband || throttles || events)
        log->warned_ns = now_ns;
    log->warned = *books;
}
