#include "agent/sampler/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/sampler/flush.h"
#include "agent/sampler/probe.h"
#include "agent/sampler/status.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

/* Rings are read this often even if they are nearly empty, since /proc forgets a process that has ended.
 * More often where that is also the only source of cgroups. */
#define ROUND_NS NS_PER_S
#define POLLING_ROUND_NS (250 * NS_PER_MS)
#define TEND_NS (10 * NS_PER_S)
#define MEMORY_READING_NS (60 * NS_PER_S)

enum wake_tag {
    WAKE_RING, /* 0, as cpu_rings.h has it */
    WAKE_SIGNAL,
    WAKE_COURIER,
    WAKE_STATUS,
};

static unsigned look_ahead(void *context, uint32_t pid, uint32_t tid)
{
    const struct sampler *sampler = context;
    return ring_merge_look_ahead(&sampler->rings.merge, pid, tid);
}

static void before_seal(void *context, struct books *books, const struct profile *profile)
{
    struct sampler *sampler = context;
    courier_link_drops(&sampler->link, BATCH_MEASUREMENTS, &books->samples_dropped);
    courier_link_drops(&sampler->link, BATCH_EVENTS, &books->events_dropped);
    books->cpu_ns = usage_cpu_ns(&sampler->usage, sampler->link.ledger->courier_pid);
    if (sampler->settings->output[0])
        written_tables_request(&sampler->written, profile, &sampler->shipper);
}

static void send_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    struct sampler *sampler = context;
    courier_link_send(&sampler->link, header, batch);
    if (courier_link_lost(&sampler->link, BATCH_SYMBOLS) == sampler->symbol_batches_lost)
        written_tables_note(&sampler->written, header);
}

static void allocate(struct sampler *sampler, struct arena *arena, const struct settings *settings,
                     const struct budget *budget, size_t parts[BUDGET_PARTS])
{
    cpu_rings_init(&sampler->rings, arena, &settings->present, &settings->sampled, budget->rings);
    parts[BUDGET_RINGS] = arena->used;
    struct pipeline_bytes bytes =
        pipeline_init(&sampler->pipeline, arena, &budget->pipeline,
                      (struct pipeline_hooks){{look_ahead, sampler}, before_seal, sampler});
    parts[BUDGET_ATTRIBUTION] = bytes.attribution;
    parts[BUDGET_AGGREGATION] = bytes.aggregation;
    parts[BUDGET_ENCODING] = bytes.encoding;
    size_t before = arena->used;
    shipper_init(&sampler->shipper, arena, &sampler->pipeline.attributor, &sampler->pipeline.encoder.sealer);
    written_tables_init(&sampler->written, arena,
                        settings->output[0] ? 2 * budget->pipeline.attributor.modules : 1);
    parts[BUDGET_SYMBOLS] = arena->used - before;
    before = arena->used;
    counters_init(&sampler->counters, arena, budget->counters, &sampler->pipeline);
    parts[BUDGET_COUNTERS] = arena->used - before;
}

size_t sampler_measure(const struct settings *settings, struct budget *budget)
{
    struct sampler sampler;
    struct arena counter = {0};
    allocate(&sampler, &counter, settings, budget, budget->parts);
    return counter.used;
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
        watch(sampler, sampler->link.socket, WAKE_COURIER) < 0)
        return error_set(error, errno,
                         "cannot set up the event loop: %m. It needs CONFIG_EPOLL, CONFIG_SIGNALFD "
                         "and room under RLIMIT_NOFILE");
    /* Only a folder that the user named is worth refusing to run over. */
    int result = state_dir_claim(&sampler->state, sampler->settings->state_dir, error);
    if (result < 0 && sampler->settings->state_dir_given)
        return result;
    if (result < 0)
        log_warning("`perfmote status` will not find this agent: %s", error->text);
    else
        watch(sampler, sampler->state.listen_fd, WAKE_STATUS);
    return 0;
}

static void announce(const struct sampler *sampler, const struct sample_group *group)
{
    char cpus[128];
    char rate[48];
    struct cpus sampled = cpu_rings_sampled(&sampler->rings);
    cpus_format(&sampled, cpus, sizeof(cpus));
    if (group->period)
        snprintf(rate, sizeof(rate), "with a period of %" PRIu64, group->period);
    else
        snprintf(rate, sizeof(rate), "at %u Hz", sampler->settings->frequency);
    log_info("ready: sampling %s %s on CPUs %s, by frame pointers, within %s", group->name, rate, cpus,
             units_size(sampler->settings->memory_bytes).text);
}

static int start(struct sampler *sampler, const struct utsname *names, struct error *error)
{
    const struct settings *settings = sampler->settings;
    const struct counter_plan *plan = sampler->budget->counters;
    struct pipeline *pipeline = &sampler->pipeline;
    struct device_facts *device = &pipeline->encoder.device;
    struct perf_setup setup;
    *device =
        (struct device_facts){.arch = names->machine, .kernel = names->release, .labels = &settings->labels};
    int result;
    if ((result = probe_box(settings, plan, &setup, &device->limitations, error)) < 0 ||
        (result = open_descriptors(sampler, error)) < 0)
        return result;
    device->sampling = (struct sampling_facts){setup.groups[0].name, probe_reading_core(plan)};
    if (settings->counters.by_cgroup)
        counters_prepare_cgroups(&sampler->counters, sampler->budget->pipeline.attributor.cgroups,
                                 &settings->present);
    if ((result = cpu_rings_open(&sampler->rings, &setup, sampler->epoll_fd, error)) < 0)
        return result;
    if (sealer_start(&pipeline->encoder.sealer, settings->device,
                     (struct batch_outlet){send_batch, sampler}) < 0)
        return error_set(error, ENOMEM, "the compressor does not fit the memory that was planned for it");
    pipeline->books.memory_budget_bytes = settings->memory_bytes;
    if (settings->output[0])
        written_tables_scan(&sampler->written, settings->output);

    cpu_rings_enable(&sampler->rings, true, true);
    attributor_start(&pipeline->attributor, device->limitations, monotonic_ns());
    sampler->started_ns = sampler->sealed_ns = pipeline->profile_start_ns = monotonic_ns();
    cpu_rings_enable(&sampler->rings, false, true);
    counters_start(&sampler->counters);
    limitations_log(device->limitations, &sampler->logged);
    announce(sampler, &setup.groups[0]);
    return 0;
}

/* One chunk is under way at a time, and none while samples are piling up in the queue. */
static bool may_ship(struct sampler *sampler)
{
    bool waiting = courier_link_unsettled(&sampler->link, BATCH_SYMBOLS);
    uint64_t lost = courier_link_lost(&sampler->link, BATCH_SYMBOLS);
    if (lost != sampler->symbol_batches_lost)
        shipper_abandon(&sampler->shipper);
    sampler->symbol_batches_lost = lost;
    return shipper_busy(&sampler->shipper) && !waiting &&
           sampler->link.ledger->bytes_queued < sampler->budget->queue_bytes / 2;
}

static void take_signals(struct sampler *sampler)
{
    for (struct signalfd_siginfo info; read(sampler->signal_fd, &info, sizeof(info)) > 0;) {
        sampler->stopping = true;
        sampler->abandoning |= info.ssi_signo == SIGUSR1;
    }
}

bool sampler_serve(struct sampler *sampler, int64_t deadline_ns)
{
    if (may_ship(sampler)) {
        shipper_step(&sampler->shipper);
        deadline_ns = 0;
    }
    struct epoll_event events[8];
    int count = epoll_wait(sampler->epoll_fd, events, COUNT_OF(events),
                           clock_timeout_ms(deadline_ns, monotonic_ns()));
    bool ring_woke = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.u32 == WAKE_SIGNAL)
            take_signals(sampler);
        else if (events[i].data.u32 == WAKE_COURIER)
            courier_link_receive(&sampler->link, &sampler->shipper);
        else if (events[i].data.u32 == WAKE_STATUS)
            status_answer(sampler);
        else
            ring_woke = true;
    }
    return ring_woke && cpu_rings_worth_reading(&sampler->rings);
}

static void read_rings(struct sampler *sampler, int64_t now_ns)
{
    attributor_next_round(&sampler->pipeline.attributor, LESSER(now_ns, monotonic_ns()));
    ring_merge_round(&sampler->rings.merge, now_ns, pipeline_take, &sampler->pipeline);
}

static void follow_hotplug(struct sampler *sampler)
{
    struct cpus changed = {0};
    bool returned = cpu_rings_tend(&sampler->rings, &changed);
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++)
        if (cpus_has(&changed, cpu))
            counters_reopen(&sampler->counters, cpu);
    if (!returned)
        return;
    /* A CPU that came back has run for a while without sideband. */
    pipeline_take(&sampler->pipeline, &(struct record){.kind = RECORD_GAP, .sideband = true});
    tasks_preload(&sampler->pipeline.attributor.tasks);
}

static void tend(struct sampler *sampler, int64_t now_ns)
{
    follow_hotplug(sampler);
    /* The collector has seen every sealed profile and has what it wanted, so their files need not be held. */
    if (!courier_link_unsettled(&sampler->link, BATCH_MEASUREMENTS)) {
        courier_link_receive(&sampler->link, &sampler->shipper);
        if (!shipper_busy(&sampler->shipper))
            modules_let_go(&sampler->pipeline.attributor.modules, sampler->sealed_ns);
    }
    attributor_tend(&sampler->pipeline.attributor, now_ns);
}

static void seal(struct sampler *sampler, int64_t now_ns)
{
    counters_seal(&sampler->counters);
    pipeline_seal(&sampler->pipeline, now_ns);
    sampler->sealed_ns = now_ns;
    status_log_losses(sampler, now_ns);
}

static void sample(struct sampler *sampler)
{
    const struct settings *settings = sampler->settings;
    int64_t now_ns = sampler->started_ns;
    int64_t end_ns = settings->duration_ns ? now_ns + settings->duration_ns : INT64_MAX;
    int64_t seal_ns = now_ns + settings->interval_ns;
    int64_t tend_ns = now_ns + TEND_NS;
    int64_t memory_ns = now_ns;
    while (!sampler->link.ledger->output_closed) {
        int64_t round_ns =
            now_ns + (sampler->pipeline.attributor.cgroups.polled ? POLLING_ROUND_NS : ROUND_NS);
        int64_t deadline_ns = LESSER(round_ns, LESSER(seal_ns, end_ns));
        while (!sampler_serve(sampler, deadline_ns) && !sampler->stopping && monotonic_ns() < deadline_ns)
            continue;
        now_ns = monotonic_ns();
        if (sampler->stopping || now_ns >= end_ns)
            return;
        read_rings(sampler, now_ns);
        counters_check(&sampler->counters, now_ns);
        if (now_ns >= LESSER(tend_ns, seal_ns)) {
            tend(sampler, now_ns);
            tend_ns = now_ns + TEND_NS;
        }
        if (now_ns < seal_ns)
            continue;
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
    read_rings(sampler, monotonic_ns());
    /* The kernel reports what a full ring lost only with the next sample. */
    if (cpu_rings_crowded(&sampler->rings))
        usleep(1000 + 2000000 / GREATER(sampler->settings->frequency, 4));
    cpu_rings_enable(&sampler->rings, false, false);
    cpu_rings_enable(&sampler->rings, true, false);
    int64_t now_ns = monotonic_ns();
    read_rings(sampler, INT64_MAX);
    attributor_tend(&sampler->pipeline.attributor, now_ns);
    status_measure_memory(sampler);
    sampler->warned_ns = 0;
    seal(sampler, now_ns);
    counters_stop(&sampler->counters);
}

int sampler_run(const struct settings *settings, const struct budget *budget, int socket,
                const struct ledger *ledger)
{
    struct sampler sampler = {.settings = settings,
                              .budget = budget,
                              .link = {.socket = socket, .ledger = ledger},
                              .state = {-1, -1}};
    struct arena arena;
    struct error error;
    struct utsname names;
    uname(&names);
    if (arena_map(&arena, budget->sampler_arena_bytes) < 0) {
        log_error("cannot allocate the tables: %m. Lower --memory");
        return EXIT_FAILURE;
    }
    allocate(&sampler, &arena, settings, budget, (size_t[BUDGET_PARTS]){0});

    int status = EXIT_FAILURE;
    if (start(&sampler, &names, &error) < 0) {
        log_error("%s", error.text);
    } else {
        sample(&sampler);
        stop_sampling(&sampler);
        status = flush_run(&sampler);
    }
    cpu_rings_close(&sampler.rings);
    state_dir_release(&sampler.state);
    arena_unmap(&arena);
    return status;
}
