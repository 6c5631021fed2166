#include "agent/sampler/status.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/sampler/report.h"
#include "common/clock.h"
#include "common/log.h"

#define WARNING_GAP_NS (60 * NS_PER_S)

struct status_totals status_totals(struct sampler *sampler)
{
    struct status_totals totals = {.seen = pipeline_balance(&sampler->capture.pipeline)};
    const struct drops *drops = &sampler->capture.pipeline.books.samples_dropped;
    const struct class_ledger *claims = &sampler->link.ledger->classes[BATCH_MEASUREMENTS];
    uint64_t delivered = claims->items_delivered;
    uint64_t spooled = claims->items_spooled;
    totals.dropped = drops_sum(drops, false) + drops_sum(drops, true);
    uint64_t kept = totals.seen - LESSER(totals.dropped, totals.seen);
    totals.delivered = LESSER(delivered, kept);
    totals.pending = kept - totals.delivered;
    totals.spooled = LESSER(spooled, totals.pending);
    return totals;
}

void status_measure_memory(struct sampler *sampler)
{
    struct books *books = &sampler->capture.pipeline.books;
    uint64_t bytes = usage_memory_bytes(sampler->link.ledger->courier_pid);

    if (bytes)
        books->memory_peak_bytes =
            GREATER(books->memory_peak_bytes, bytes + capture_kernel_bytes(&sampler->capture));
}

void status_log_losses(struct sampler *sampler, int64_t now_ns)
{
    limitations_log(sampler->capture.pipeline.encoder.device.limitations, &sampler->logged);
    if (sampler->warned_ns && now_ns - sampler->warned_ns < WARNING_GAP_NS)
        return;
    const struct books *books = &sampler->capture.pipeline.books;
    const struct books *warned = &sampler->warned;
    uint64_t samples = books->samples_dropped.count[DROP_KERNEL_RING_FULL] -
                       warned->samples_dropped.count[DROP_KERNEL_RING_FULL];
    uint64_t sideband = books->sideband_lost - warned->sideband_lost;
    if (sampler->capture.governor.ration || books->sideband_rationed_ns != warned->sideband_rationed_ns)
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
        sampler->warned_ns = now_ns;
    sampler->warned = *books;
}

static void report_identity(struct report *report, const struct sampler *sampler)
{
    const struct settings *settings = sampler->settings;
    const struct device_facts *device = &sampler->capture.pipeline.encoder.device;
    const char *codes[LIMITATIONS];
    size_t count = 0;
    for (int i = 0; i < LIMITATIONS; i++)
        if (limitations_has(device->limitations, i))
            codes[count++] = limitation_texts[i].code;

    report_text(report, "device", settings->device);
    report_text(report, "agent_version", PERFMOTE_VERSION);
    report_text(report, "destination", settings->output[0] ? settings->output : settings->collector.text);
    report_text(report, "sample_event", device->sampling.event);
    report_number(report, "frequency", settings->frequency);
    report_list(report, "limitations", codes, count);
    report_number(report, "pid", (uint64_t)getppid());
    report_number(report, "sampler_pid", (uint64_t)getpid());
    report_number(report, "courier_pid", (uint64_t)sampler->link.ledger->courier_pid);
    report_number(report, "running_s", (uint64_t)((monotonic_ns() - sampler->started_ns) / NS_PER_S));
}

static void report_books(struct report *report, const struct books *books, struct status_totals totals)
{
    report_number(report, "samples_seen", totals.seen);
    report_number(report, "samples_delivered", totals.delivered);
    report_number(report, "samples_pending", totals.pending);
    report_number(report, "samples_spooled", totals.spooled);
    report_number(report, "samples_dropped", totals.dropped);
    report_open(report, "dropped");
    for (int reason = 0; reason < DROP_REASONS; reason++)
        if (books->samples_dropped.count[reason])
            report_number(report, drop_reason_names[reason], books->samples_dropped.count[reason]);
    report_close(report);
    report_number(report, "samples_unattributed", books->samples_unattributed);
    report_open(report, "stacks_truncated");
    for (int reason = 0; reason < TRUNCATIONS; reason++)
        if (books->stacks_truncated[reason])
            report_number(report, truncation_names[reason], books->stacks_truncated[reason]);
    report_close(report);
    report_number(report, "events_dropped",
                  drops_sum(&books->events_dropped, false) + drops_sum(&books->events_dropped, true));
    report_number(report, "sideband_lost", books->sideband_lost);
    report_number(report, "throttles", books->throttles);
    report_size(report, "memory_budget_bytes", books->memory_budget_bytes);
    if (books->memory_peak_bytes)
        report_size(report, "memory_peak_bytes", books->memory_peak_bytes);
    report_number(report, "cpu_ns", books->cpu_ns);
    report_number(report, "rate_divisor", GREATER(books->rate_divisor, 1));
    report_number(report, "rate_lowered_ns", books->rate_lowered_ns);
    report_number(report, "sideband_rationed_ns", books->sideband_rationed_ns);
}

static void report_delivery(struct report *report, const struct ledger *ledger)
{
    char trouble[sizeof(ledger->trouble) + 1] = "";
    memcpy(trouble, ledger->trouble, sizeof(ledger->trouble));
    report_size(report, "delivered_bytes", ledger->bytes_delivered);
    report_size(report, "queued_bytes", ledger->bytes_queued);
    report_truth(report, "delivering", !trouble[0]);
    if (trouble[0])
        report_text(report, "trouble", trouble);
}

static void report_spool(struct report *report, const struct sampler *sampler)
{
    const struct books *books = &sampler->capture.pipeline.books;
    const struct spool_ledger *spool = &sampler->link.ledger->spool;
    int failure = spool->failure;
    report_open(report, "spool");
    report_size(report, "cap_bytes", sampler->state.spool.cap_bytes);
    report_truth(report, "in_ram", sampler->state.spool.in_ram);
    report_size(report, "disk_bytes", spool->disk_bytes);
    report_size(report, "waiting_bytes", books->spool_bytes);
    report_number(report, "batches_evicted", books->spool_evicted);
    report_number(report, "damaged", books->spool_damaged);
    if (failure)
        report_text(report, "trouble", strerror(failure));
    report_close(report);
}

void status_answer(struct sampler *sampler)
{
    int fd = accept4(sampler->state.listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    status_measure_memory(sampler);
    struct status_totals totals = status_totals(sampler);
    for (int json = 1; json >= 0; json--) {
        char text[STATUS_BYTES];
        struct report report = report_begin(text, sizeof(text), json);
        report_identity(&report, sampler);
        report_books(&report, &sampler->capture.pipeline.books, totals);
        report_delivery(&report, sampler->link.ledger);
        report_spool(&report, sampler);
        report_end(&report);
        send(fd, text, strlen(text), MSG_NOSIGNAL);
    }
    close(fd);
}
