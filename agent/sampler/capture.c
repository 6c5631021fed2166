#include "agent/sampler/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/bpf/loader.h"
#include "agent/sampler/probe.h"
#include "agent/sampler/sample_group.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

/* Rings are read this often even if they are nearly empty, since /proc forgets a process that has ended.
 * More often where that is also the only source of cgroups, and less often while nothing new turns up: most
 * of what a round costs is the cold caches that it starts with. */
#define ROUND_NS NS_PER_S
#define SETTLED_ROUND_NS (2500 * NS_PER_MS)
#define POLLING_ROUND_NS (250 * NS_PER_MS)
#define REPORT_WAIT_NS (20 * NS_PER_MS)
#define REPORT_TRIES 4
#define TEND_NS (10 * NS_PER_S)
#define DIVISOR_MAX 1024U

static unsigned look_ahead(void *context, uint32_t pid, uint32_t tid)
{
    const struct capture *capture = context;
    return ring_merge_look_ahead(&capture->rings.merge, pid, tid);
}

static void look_ahead_remaps(void *context, uint32_t pid, range_visitor *visit, void *visitor_context)
{
    const struct capture *capture = context;
    ring_merge_peek_mappings(&capture->rings.merge, pid, visit, visitor_context);
}

static void before_seal(void *context, struct books *books, const struct profile *profile)
{
    struct capture *capture = context;
    capture->hooks.update_books(capture->hooks.context, books);
    books->rate_divisor = capture->governor.divisor;
    books->rate_lowered_ns = (uint64_t)capture->governor.lowered_ns;
    books->sideband_rationed_ns = (uint64_t)capture->governor.rationed_ns;
    if (capture->settings->output[0])
        written_tables_request(&capture->written, profile, &capture->shipper);
}

static bool program_table_is_whole(struct capture *capture, const struct batch_header *header)
{
    uint64_t lost = courier_link_lost(capture->link, BATCH_PROGRAMS);
    bool whole = lost == capture->program_batches_lost;
    if (header->flags & BATCH_TABLE_END)
        capture->program_batches_lost = lost;
    return whole;
}

static void send_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    struct capture *capture = context;
    courier_link_send(capture->link, header, batch);
    if (header->class == BATCH_PROGRAMS
            ? program_table_is_whole(capture, header)
            : courier_link_lost(capture->link, BATCH_SYMBOLS) == capture->symbol_batches_lost)
        written_tables_note(&capture->written, header);
}

static void allocate(struct capture *capture, struct arena *arena, const struct settings *settings,
                     const struct budget *budget, size_t parts[BUDGET_PARTS])
{
    cpu_rings_init(&capture->rings, arena, &settings->present, &settings->sampled, budget->rings);
    parts[BUDGET_RINGS] = arena->used;
    struct pipeline_bytes bytes = pipeline_init(
        &capture->pipeline, arena, &budget->pipeline,
        (struct pipeline_hooks){{look_ahead, look_ahead_remaps, capture}, before_seal, capture});
    parts[BUDGET_ATTRIBUTION] = bytes.attribution;
    parts[BUDGET_UNWINDING] = bytes.unwinding;
    parts[BUDGET_AGGREGATION] = bytes.aggregation;
    parts[BUDGET_ENCODING] = bytes.encoding;
    size_t before = arena->used;
    shipper_init(&capture->shipper, arena, &capture->pipeline.attributor, &capture->pipeline.encoder.sealer);
    written_tables_init(&capture->written, arena,
                        settings->output[0] ? 2 * budget->pipeline.attributor.modules : 1);
    parts[BUDGET_SYMBOLS] = arena->used - before;
    before = arena->used;
    counters_init(&capture->counters, arena, budget->counters, budget->bpf.counted, &capture->pipeline);
    parts[BUDGET_COUNTERS] = arena->used - before;
    before = arena->used;
    bpf_watch_init(&capture->bpf, arena, budget, &capture->pipeline, &capture->counters);
    capture->shipper.programs = &capture->bpf.tables;
    parts[BUDGET_BPF] = arena->used - before;
}

void capture_init(struct capture *capture, struct arena *arena, const struct settings *settings,
                  const struct budget *budget, struct capture_hooks hooks)
{
    *capture = (struct capture){.settings = settings, .budget = budget, .hooks = hooks};
    allocate(capture, arena, settings, budget, (size_t[BUDGET_PARTS]){0});
}

size_t capture_measure(const struct settings *settings, struct budget *budget)
{
    struct capture capture;
    struct arena counter = {0};
    allocate(&capture, &counter, settings, budget, budget->parts);
    return counter.used;
}

void capture_announce(const struct capture *capture)
{
    const struct sample_group *group = &capture->rings.setup.groups[0];
    char cpus[128];
    char rate[48];
    struct cpus sampled = cpu_rings_sampled(&capture->rings);
    cpus_format(&sampled, cpus, sizeof(cpus));
    if (group->period)
        snprintf(rate, sizeof(rate), "with a period of %" PRIu64, group->period);
    else
        snprintf(rate, sizeof(rate), "at %u Hz", capture->settings->frequency);
    log_info("ready: sampling %s %s on CPUs %s, by %s, within %s", group->names[0], rate, cpus,
             capture->pipeline.attributor.unwinder.machine ? "unwind tables" : "frame pointers",
             units_size(capture->settings->memory_bytes).text);
}

static void start_unwinding(struct capture *capture, struct perf_setup *setup,
                            struct limitations *limitations)
{
    const struct budget *budget = capture->budget;
    const struct machine *machine = machine_own();
    if (budget->copies.bytes &&
        perf_setup_copy_stacks(setup, machine->sampled_registers, budget->copies.bytes,
                               (unsigned)budget->counters->cores[0].core.probe_cpu))
        unwinder_start(&capture->pipeline.attributor.unwinder, machine);
    else
        limitations_add(limitations, LACKS_STACK_COPIES, capture->settings->unwind == UNWIND_AUTO);
}

int capture_start(struct capture *capture, struct courier_link *link, int epoll_fd, struct error *error)
{
    capture->link = link;
    link->queue_bytes = capture->budget->queue_bytes;
    uname(&capture->names);
    const struct settings *settings = capture->settings;
    const struct counter_plan *plan = capture->budget->counters;
    struct pipeline *pipeline = &capture->pipeline;
    struct device_facts *device = &pipeline->encoder.device;
    struct perf_setup setup;
    *device = (struct device_facts){.arch = capture->names.machine,
                                    .kernel = capture->names.release,
                                    .name_chosen = settings->device_given,
                                    .identity = settings->identity,
                                    .labels = &settings->labels};
    int result;
    if ((result = probe_box(settings, plan, &setup, &device->limitations, error)) < 0)
        return result;
    start_unwinding(capture, &setup, &device->limitations);
    device->sampling = (struct sampling_facts){setup.groups[0].names[0], sample_group_reading_core(plan)};
    device->logged = sample_group_logged(plan);
    if (settings->counters.by_cgroup)
        counters_prepare_cgroups(&capture->counters, capture->budget->pipeline.attributor.cgroups,
                                 &settings->present);
    if (settings->counters.programs[0])
        counters_prepare_programs(&capture->counters, settings->counters.programs, &settings->interval_ns,
                                  &settings->present);
    if ((result = cpu_rings_open(&capture->rings, &setup, epoll_fd, error)) < 0)
        return result;
    if (sealer_start(&pipeline->encoder.sealer, settings->device,
                     (struct batch_outlet){send_batch, capture}) < 0)
        return error_set(error, ENOMEM, "the compressor does not fit the memory that was planned for it");
    pipeline->books.memory_budget_bytes = settings->memory_bytes;
    if (settings->output[0])
        written_tables_scan(&capture->written, settings->output);

    cpu_rings_enable(&capture->rings, true, true);
    attributor_start(&pipeline->attributor, device->limitations, monotonic_ns());
    if ((result = bpf_watch_start(&capture->bpf, link, settings->bpf_code, epoll_fd, error)) < 0)
        return result;
    governor_start(&capture->governor, settings->cpu_limit_ppm,
                   setup.groups[0].period ? DIVISOR_MAX : LESSER(settings->frequency, DIVISOR_MAX));
    capture->sealed_ns = pipeline->profile_start_ns = monotonic_ns();
    capture->tend_ns = capture->sealed_ns + TEND_NS;
    cpu_rings_enable(&capture->rings, false, true);
    counters_start(&capture->counters);
    return 0;
}

/* One chunk is under way at a time, and none while samples are piling up in the queue. */
static bool may_ship(struct capture *capture)
{
    bool waiting = courier_link_unsettled(capture->link, BATCH_SYMBOLS);
    uint64_t lost = courier_link_lost(capture->link, BATCH_SYMBOLS);
    if (lost != capture->symbol_batches_lost)
        shipper_abandon(&capture->shipper);
    capture->symbol_batches_lost = lost;
    bool affordable = capture->drained || governor_allows_tables(&capture->governor);
    return shipper_busy(&capture->shipper) && !waiting && affordable && courier_link_has_room(capture->link);
}

bool capture_ship(struct capture *capture)
{
    if (!may_ship(capture))
        return false;
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    shipper_step(&capture->shipper);
    capture->governor.work.tables_ns += (uint64_t)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    return true;
}

static void take_record(void *context, const struct record *record)
{
    struct capture *capture = context;
    struct governed_work *work = &capture->governor.work;
    pipeline_take(&capture->pipeline, record);
    if (!record->sideband)
        work->samples++;
    else if (capture->rings.merge.current->audit)
        audit_follow(&capture->bpf.audit, record);
    else if (record->kind == RECORD_LOST)
        work->records_lost += record->lost;
    else
        work->records_followed++;
}

static void read_rings(struct capture *capture, int64_t now_ns)
{
    int64_t read_ns = LESSER(now_ns, monotonic_ns());
    capture->rings.merge.ration = governor_ring_ration(&capture->governor, read_ns - capture->read_ns,
                                                       cpus_count(&capture->settings->present));
    capture->read_ns = read_ns;
    attributor_next_round(&capture->pipeline.attributor, read_ns);
    ring_merge_round(&capture->rings.merge, now_ns, take_record, capture);
    row_cache_let_go(&capture->pipeline.attributor.unwinder.cache, false);
}

static void follow_hotplug(struct capture *capture, int64_t now_ns)
{
    struct cpus changed = {0};
    bool returned = cpu_rings_tend(&capture->rings, now_ns, &changed);
    counters_reopen(&capture->counters, &changed);
    if (!returned)
        return;
    /* A CPU that came back has run for a while without sideband. */
    const struct record gap = {.kind = RECORD_GAP, .sideband = true};
    pipeline_take(&capture->pipeline, &gap);
    audit_follow(&capture->bpf.audit, &gap);
    tasks_preload(&capture->pipeline.attributor.tasks);
}

static void tend(struct capture *capture, int64_t now_ns)
{
    follow_hotplug(capture, now_ns);
    row_cache_let_go(&capture->pipeline.attributor.unwinder.cache, true);
    /* The collector has seen every sealed profile and has what it wanted, so their files need not be held. */
    if (courier_link_answered(capture->link)) {
        courier_link_receive(capture->link, &capture->shipper);
        if (!shipper_busy(&capture->shipper))
            modules_let_go(&capture->pipeline.attributor.modules, capture->sealed_ns);
    }
    attributor_tend(&capture->pipeline.attributor, now_ns);
}

bool capture_worth_reading(struct capture *capture)
{
    return bpf_watch_catch(&capture->bpf, &capture->rings.merge) ||
           cpu_rings_worth_reading(&capture->rings) || bpf_watch_hears(&capture->bpf);
}

int64_t capture_round_ns(const struct capture *capture)
{
    const struct attributor *attributor = &capture->pipeline.attributor;
    bool settled = attributor_settled(attributor) && capture->governor.divisor == 1 &&
                   !capture->governor.ration && !bpf_watch_expects(&capture->bpf) &&
                   !capture->counters.check_ns;
    int64_t round_ns = attributor->cgroups.polled ? POLLING_ROUND_NS : settled ? SETTLED_ROUND_NS : ROUND_NS;
    return LESSER(round_ns, program_counting_period_ns(&capture->counters.programs));
}

/* The kernel reports what a full ring lost only with the next sample. */
static void stop_samples(struct capture *capture)
{
    read_rings(capture, monotonic_ns());
    if (cpu_rings_crowded(&capture->rings))
        usleep(1000 + 2000000 / GREATER(capture->settings->frequency, 4));
    cpu_rings_enable(&capture->rings, false, false);
}

static void log_ration(const struct governor *governor, uint32_t before)
{
    if (!before && governor->ration)
        log_warning(
            "forks, execs, renames and mappings have cost more than --cpu-limit, and the agent now follows "
            "only some. Every sample is kept, but those of new processes and new code may show as "
            "[unknown]");
    else if (before && !governor->ration)
        log_info("following every fork, exec, rename and mapping again");
}

static void govern(struct capture *capture, int64_t now_ns)
{
    struct governor *governor = &capture->governor;
    struct books *books = &capture->pipeline.books;
    uint32_t before = governor->divisor;
    uint32_t ration = governor->ration;
    capture->hooks.update_books(capture->hooks.context, books);
    governor->work.tables_ns += attributor_take_allowed_ns(&capture->pipeline.attributor);
    if (!governor_judge(governor, now_ns, books->cpu_ns))
        return;
    log_ration(governor, ration);
    capture->rings.merge.ration =
        governor_ring_ration(governor, 0, 1); /* so that they wake the agent or not */
    if (governor->divisor == before)
        return;
    stop_samples(capture);
    read_rings(capture, monotonic_ns());
    capture->pipeline.attributor.rate_divisor = governor->divisor;
    cpu_rings_divide(&capture->rings, governor->divisor);
    if (before == 1)
        log_warning("the agent has cost more than --cpu-limit, and now samples at 1/%u of the rate. Weights "
                    "stay right",
                    governor->divisor);
    else if (governor->divisor == 1)
        log_info("sampling at the whole rate again");
}

void capture_read(struct capture *capture, int64_t now_ns, bool sealing)
{
    read_rings(capture, now_ns);
    counters_check(&capture->counters, now_ns);
    bool thorough = sealing || now_ns >= capture->tend_ns;
    bpf_watch_end_round(&capture->bpf, thorough);
    if (thorough) {
        tend(capture, now_ns);
        capture->tend_ns = now_ns + TEND_NS;
    }
    if (governor_due(&capture->governor, now_ns))
        govern(capture, now_ns);
}

int64_t capture_await_losses(struct capture *capture, int64_t now_ns)
{
    int64_t wait_ns = LESSER(NS_PER_S / GREATER(capture->settings->frequency, 1), REPORT_WAIT_NS);
    for (int tries = 0; tries < REPORT_TRIES && ring_merge_owes_report(&capture->rings.merge); tries++) {
        nanosleep(&(struct timespec){.tv_nsec = wait_ns}, NULL);
        read_rings(capture, now_ns = monotonic_ns());
    }
    return now_ns;
}

void capture_seal(struct capture *capture, int64_t now_ns)
{
    counters_seal(&capture->counters);
    pipeline_seal(&capture->pipeline, now_ns);
    capture->sealed_ns = now_ns;
}

uint64_t capture_kernel_bytes(const struct capture *capture)
{
    const struct bpf_object *objects[] = {capture->counters.cgroups.object,
                                          capture->counters.programs.meters.object};
    uint64_t bytes = cpu_rings_mapped_bytes(&capture->rings);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        bytes += objects[i] ? bpf_loader_map_bytes(objects[i]) : 0;
    return bytes;
}

int64_t capture_drain(struct capture *capture)
{
    read_rings(capture, monotonic_ns());
    capture_await_losses(capture, 0);
    capture->drained = true;
    stop_samples(capture);
    program_counting_finish(&capture->counters.programs);
    cpu_rings_enable(&capture->rings, true, false);
    int64_t now_ns = monotonic_ns();
    read_rings(capture, INT64_MAX);
    capture->bpf.interfaces.rested_ns = 0;
    bpf_watch_end_round(&capture->bpf, true);
    attributor_tend(&capture->pipeline.attributor, now_ns);
    return now_ns;
}

void capture_stop(struct capture *capture)
{
    counters_stop(&capture->counters);
    interfaces_stop(&capture->bpf.interfaces);
}

void capture_close(struct capture *capture)
{
    cpu_rings_close(&capture->rings);
    bpf_watch_stop(&capture->bpf);
}
