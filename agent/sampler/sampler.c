#include "agent/sampler/sampler.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/confine/policy.h"
#include "agent/linux/locked_memory.h"
#include "agent/sampler/flush.h"
#include "agent/sampler/status.h"
#include "common/clock.h"
#include "common/log.h"

/* A reading costs as much as several batches, and pages are never given back, so a late one misses nothing.
 */
#define MEMORY_READING_NS (600 * NS_PER_S)
/* Whichever is the shorter. */
#define LONG_OUTAGE_NS (60 * NS_PER_S)
#define LONG_OUTAGE_INTERVALS 6

enum wake_tag {
    WAKE_CAPTURE, /* 0, as capture.h has it */
    WAKE_SIGNAL,
    WAKE_COURIER,
    WAKE_STATUS,
    WAKE_CHANGES,
};

static void update_books(void *context, struct books *books)
{
    struct sampler *sampler = context;
    struct capture *capture = &sampler->capture;
    courier_link_update_books(&sampler->link, books);
    capture->pipeline.encoder.sealer.boot_epoch_ns = sampler->link.ledger->boot_epoch_ns;
    if (sampler->state.spool.cap_bytes)
        unconfirmed_tables_note(&sampler->unconfirmed, &capture->pipeline.profile, &sampler->link,
                                &capture->shipper);
    books->cpu_ns = usage_cpu_ns(&sampler->usage, sampler->link.ledger->courier_pid);
}

static int watch(const struct sampler *sampler, int fd, enum wake_tag tag)
{
    return epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.u32 = tag});
}

static int open_descriptors(struct sampler *sampler, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    sampler->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    sampler->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (sampler->epoll_fd < 0 || sampler->signal_fd < 0 ||
        watch(sampler, sampler->signal_fd, WAKE_SIGNAL) < 0 ||
        watch(sampler, sampler->setup->changes_fd, WAKE_CHANGES) < 0 ||
        watch(sampler, sampler->link.socket, WAKE_COURIER) < 0)
        return error_set(error, errno,
                         "cannot set up the event loop: %m. It needs CONFIG_EPOLL, CONFIG_SIGNALFD "
                         "and room under RLIMIT_NOFILE");
    if (sampler->state.listen_fd >= 0)
        watch(sampler, sampler->state.listen_fd, WAKE_STATUS);
    return 0;
}

static int start(struct sampler *sampler, struct error *error)
{
    struct capture *capture = &sampler->capture;
    int result;
    locked_memory_reserve_account();
    if ((result = open_descriptors(sampler, error)) < 0 ||
        (result = privileges_keep(policy_sampler_capabilities(sampler->settings), error)) < 0 ||
        (result = capture_start(capture, &sampler->link, sampler->epoll_fd, error)) < 0)
        return result;
    policy_filter_sampler(sampler->settings);
    sampler->started_ns = capture->sealed_ns;
    limitations_log(capture->pipeline.encoder.device.limitations, &sampler->logged);
    capture_announce(capture);
    return 0;
}

static void take_signals(struct sampler *sampler)
{
    for (struct signalfd_siginfo info; read(sampler->signal_fd, &info, sizeof(info)) > 0;) {
        sampler->stopping = true;
        sampler->abandoning |= info.ssi_signo == SIGUSR1;
    }
}

/* What was sampled under the old labels is sealed with them. */
static void take_changes(struct sampler *sampler)
{
    const struct sampler_setup *setup = sampler->setup;
    for (struct live_settings live; read(setup->changes_fd, &live, sizeof(live)) == sizeof(live);) {
        if (!sampler->stopping && memcmp(&live.labels, &setup->settings->labels, sizeof(live.labels)) != 0) {
            int64_t now_ns = monotonic_ns();
            capture_read(&sampler->capture, now_ns, true);
            capture_seal(&sampler->capture, now_ns);
        }
        setup->settings->labels = live.labels;
        setup->settings->interval_ns = live.interval_ns;
        memcpy(setup->settings->collector.text, live.destination, sizeof(live.destination));
    }
}

static bool in_long_outage(const struct sampler *sampler)
{
    int64_t since_ns = sampler->link.ledger->spool.since_ns;
    int64_t long_ns = LESSER(sampler->settings->interval_ns, LONG_OUTAGE_NS / LONG_OUTAGE_INTERVALS) *
                      LONG_OUTAGE_INTERVALS;
    return since_ns && since_ns <= monotonic_ns() - long_ns;
}

/* The last round may be seconds old. */
static void answer_status(struct sampler *sampler)
{
    if (!sampler->stopping)
        capture_read(&sampler->capture, monotonic_ns(), false);
    status_answer(sampler);
}

bool sampler_serve(struct sampler *sampler, int64_t deadline_ns)
{
    if (!sampler->stopping && in_long_outage(sampler))
        unconfirmed_tables_spool_next(&sampler->unconfirmed, &sampler->link, &sampler->capture.shipper);
    if (capture_ship(&sampler->capture))
        deadline_ns = 0;
    struct epoll_event events[8];
    int count = epoll_wait(sampler->epoll_fd, events, COUNT_OF(events),
                           clock_timeout_ms(deadline_ns, monotonic_ns()));
    bool ring_woke = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.u32 == WAKE_SIGNAL)
            take_signals(sampler);
        else if (events[i].data.u32 == WAKE_COURIER)
            courier_link_receive(&sampler->link, &sampler->capture.shipper);
        else if (events[i].data.u32 == WAKE_STATUS)
            answer_status(sampler);
        else if (events[i].data.u32 == WAKE_CHANGES)
            take_changes(sampler);
        else
            ring_woke = true;
    }
    return ring_woke && capture_worth_reading(&sampler->capture);
}

static void seal(struct sampler *sampler, int64_t now_ns)
{
    capture_seal(&sampler->capture, now_ns);
    status_log_losses(sampler, now_ns);
}

static void sample(struct sampler *sampler)
{
    const struct settings *settings = sampler->settings;
    int64_t now_ns = sampler->started_ns;
    int64_t end_ns = settings->duration_ns ? now_ns + settings->duration_ns : INT64_MAX;
    int64_t seal_ns = now_ns + settings->interval_ns;
    int64_t memory_ns = now_ns;
    while (!sampler->link.ledger->output_closed) {
        seal_ns = LESSER(seal_ns, now_ns + settings->interval_ns); /* a reload may have shortened it */
        int64_t round_ns = now_ns + capture_round_ns(&sampler->capture);
        int64_t deadline_ns = LESSER(round_ns, LESSER(seal_ns, end_ns));
        while (!sampler_serve(sampler, deadline_ns) && !sampler->stopping && monotonic_ns() < deadline_ns)
            continue;
        now_ns = monotonic_ns();
        if (sampler->stopping || now_ns >= end_ns)
            return;
        capture_read(&sampler->capture, now_ns, now_ns >= seal_ns);
        if (now_ns < seal_ns)
            continue;
        now_ns = capture_await_losses(&sampler->capture, now_ns);
        if (now_ns >= memory_ns) {
            status_measure_memory(sampler);
            memory_ns = now_ns + MEMORY_READING_NS;
        }
        seal(sampler, now_ns);
        seal_ns += ((now_ns - seal_ns) / settings->interval_ns + 1) * settings->interval_ns;
    }
}

static void stop_sampling(struct sampler *sampler)
{
    sampler->stopping = true;
    int64_t now_ns = capture_drain(&sampler->capture);
    status_measure_memory(sampler);
    sampler->warned_ns = 0;
    seal(sampler, now_ns);
    capture_stop(&sampler->capture);
}

int sampler_run(const struct sampler_setup *setup)
{
    const struct settings *settings = setup->settings;
    const struct budget *budget = setup->budget;
    struct sampler sampler = {.setup = setup,
                              .settings = settings,
                              .budget = budget,
                              .link = {.socket = setup->socket, .ledger = setup->ledger},
                              .state = *setup->state};
    struct arena arena;
    struct error error;

    if (arena_map(&arena, budget->sampler_arena_bytes) < 0) {
        log_error("cannot allocate the tables: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    capture_init(&sampler.capture, &arena, settings, budget, (struct capture_hooks){update_books, &sampler});

    int status = EXIT_FAILURE;
    if (start(&sampler, &error) < 0) {
        log_error("%s", error.text);
    } else {
        sample(&sampler);
        stop_sampling(&sampler);
        status = flush_run(&sampler);
    }
    capture_close(&sampler.capture);
    arena_unmap(&arena);
    return status;
}
