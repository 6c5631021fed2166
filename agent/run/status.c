#include "agent/run/status.h"

#include <sys/socket.h>
#include <unistd.h>

#include "agent/run/report.h"
#include "common/clock.h"

struct status_totals status_totals(struct delivery *delivery)
{
    struct pipeline *pipeline = &delivery->session->pipeline;
    pipeline_balance(pipeline);
    const struct drops *drops = &pipeline->books.samples_dropped;
    struct status_totals totals = {.seen = drops_sum(drops, false)};
    for (uint32_t i = 0; i < pipeline->profile.stream_count; i++)
        totals.seen += pipeline->profile.streams[i].kept;
    const struct class_ledger *claims = &delivery->link.ledger->classes[BATCH_MEASUREMENTS];
    uint64_t delivered = claims->items_delivered;
    uint64_t spooled = claims->items_spooled;
    totals.dropped = drops_sum(drops, false) + drops_sum(drops, true);
    uint64_t kept = totals.seen - LESSER(totals.dropped, totals.seen);
    totals.delivered = LESSER(delivered, kept);
    totals.pending = kept - totals.delivered;
    totals.spooled = LESSER(spooled, totals.pending);
    return totals;
}

static void report_identity(struct report *report, const struct delivery *delivery)
{
    const struct settings *settings = delivery->session->settings;
    const struct pipeline *pipeline = &delivery->session->pipeline;
    const char *codes[LIMITATIONS];
    size_t count = 0;
    for (int i = 0; i < LIMITATIONS; i++)
        if (limitations_has(pipeline->books.limitations, i))
            codes[count++] = limitation_texts[i].code;

    report_text(report, "device", settings->device);
    report_text(report, "agent_version", PERFMOTE_VERSION);
    report_text(report, "destination", settings->output[0] ? settings->output : settings->collector.text);
    report_text(report, "sample_event", pipeline->profile.streams->event);
    report_number(report, "frequency", settings->frequency);
    report_list(report, "limitations", codes, count);
    report_number(report, "pid", (uint64_t)getppid());
    report_number(report, "sampler_pid", (uint64_t)getpid());
    report_number(report, "worker_pid", (uint64_t)delivery->session->files.workers.pid);
    report_number(report, "courier_pid", (uint64_t)delivery->link.ledger->courier_pid);
    report_number(report, "running_s",
                  (uint64_t)((monotonic_ns() - delivery->session->started_ns) / NS_PER_S));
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

/* What is dropped after sealing is known only for all streams together. */
static void report_streams(struct report *report, const struct profile *profile)
{
    report_open_list(report, "streams");
    for (const struct sample_stream *stream = profile->streams;
         stream < profile->streams + profile->stream_count; stream++) {
        uint64_t dropped = stream->dropped[DROP_KERNEL_RING_FULL] + stream->dropped[DROP_MALFORMED_RECORD];
        report_open_item(report);
        report_text(report, "event", stream->ledger ? stream->ledger : stream->event);
        report_number(report, "samples_seen", stream->kept + dropped);
        report_number(report, "samples_lost", dropped);
        report_close(report);
    }
    report_close(report);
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

static void report_spool(struct report *report, const struct delivery *delivery,
                         const struct state_dir *state)
{
    const struct books *books = &delivery->session->pipeline.books;
    const struct spool_ledger *spool = &delivery->link.ledger->spool;
    int failure = spool->failure;
    report_open(report, "spool");
    report_size(report, "cap_bytes", state->spool.cap_bytes);
    report_truth(report, "in_ram", state->spool.in_ram);
    report_size(report, "disk_bytes", spool->disk_bytes);
    report_size(report, "waiting_bytes", books->spool_bytes);
    report_number(report, "batches_evicted", books->spool_evicted);
    report_number(report, "damaged", books->spool_damaged);
    if (failure)
        report_text(report, "trouble", strerror(failure));
    report_close(report);
}

void status_answer(struct delivery *delivery, const struct state_dir *state)
{
    int fd = accept4(state->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (!delivery->session->scene.ending)
        session_read(delivery->session); /* the last round may be seconds old */
    delivery_measure_memory(delivery);
    struct status_totals totals = status_totals(delivery);
    for (int json = 1; json >= 0; json--) {
        char text[STATUS_BYTES];
        struct report report = report_begin(text, sizeof(text), json);
        report_identity(&report, delivery);
        report_books(&report, &delivery->session->pipeline.books, totals);
        if (delivery->encoder.profile->stream_count > 1)
            report_streams(&report, delivery->encoder.profile);
        report_delivery(&report, delivery->link.ledger);
        report_spool(&report, delivery, state);
        report_end(&report);
        send(fd, text, strlen(text), MSG_NOSIGNAL);
    }
    close(fd);
}
