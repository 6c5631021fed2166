#include "agent/sources/samples/samples.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/linux/breather.h"
#include "agent/sources/counters/also_sampled.h"
#include "agent/sources/counters/counters.h"
#include "agent/sources/counters/wire_metric.h"
#include "agent/sources/samples/ring_sizes.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"

/* Rings are read this often even if they are nearly empty, since /proc forgets a process that has ended.
 * More often where that is also the only source of cgroups, and less often while nothing new turns up: most
 * of what a round costs is the cold caches that it starts with. */
#define ROUND_NS NS_PER_S
#define SETTLED_ROUND_NS (2500 * NS_PER_MS)
#define POLLING_ROUND_NS (250 * NS_PER_MS)
#define REPORT_WAIT_NS (20 * NS_PER_MS)
#define REPORT_TRIES 4
#define RECORDS_BETWEEN_LOOKS 4 /* at the clock */
#define DIVISOR_MAX 1024U

/* How often an event has happened, as a series. */
struct event_count {
    WireSeries series;
    WirePoint point;
    WirePoint *points;
};

int samples_probe(const struct settings *settings, const struct counter_plan *plan, struct perf_setup *setup,
                  struct limitations *limitations, struct error *error)
{
    unsigned frequency = settings->frequency;
    for (size_t i = 0; i < plan->cores->also_count; i++)
        frequency = GREATER(frequency, plan->cores->also[i].frequency);
    int result = -ENODEV;
    for (size_t i = 0; i < plan->core_count && result == -ENODEV; i++)
        result =
            perf_setup_probe(setup, frequency, (unsigned)plan->cores[i].core.probe_cpu, limitations, error);
    if (result == -ENODEV)
        return error_set(error, ENODEV, "none of the CPUs to sample is online. Name others with --cpus");
    limitations_add(limitations, LACKS_PMU,
                    !settings->counters.sample_event[0] && !plan->cores[0].sample_event.on_pmu);
    return result;
}

struct aggregate_capacity samples_aggregate(const struct scene *scene, const struct allotment *allotment)
{
    const struct settings *settings = scene->settings;
    uint32_t focus_streams = settings->allow_orders ? 3 : !!settings->waits[0] + !!settings->growth[0];
    uint32_t scale = allotment->scale;
    const struct core_plan *reading = sample_group_reading_core(scene->plan);
    return (struct aggregate_capacity){
        .rows = (allotment_is_least(allotment) ? 0 : 256) + 768 * LESSER(scale, 24),
        .streams = sample_group_streams(scene->plan) + (allotment->focus ? focus_streams : 0),
        .cpus = cpus_end(&scene->settings->present),
        .reads = reading ? reading->sample_metric.operand_count : 0,
        .branches = sample_group_has_branches(scene->plan) ? 512 * LESSER(scale, 24) : 0,
        .branch_slots = sample_group_logged(scene->plan).count,
    };
}

static unsigned look_ahead(void *merge, uint32_t pid, uint32_t tid)
{
    return ring_merge_look_ahead(merge, pid, tid);
}

static void look_ahead_remaps(void *merge, uint32_t pid, range_visitor *visit, void *visitor_context)
{
    ring_merge_peek_mappings(merge, pid, visit, visitor_context);
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    const struct settings *settings = scene->settings;
    struct samples *samples = scene->samples = state;
    uint32_t streams = scene->streams_taken = (uint16_t)sample_group_streams(scene->plan);
    struct ring_sizes sizes = ring_sizes_plan(settings, scene->plan, allotment);
    *samples =
        (struct samples){.scene = scene, .counts = ARENA_ARRAY(arena, struct event_count, streams - 1)};
    cpu_rings_init(&samples->rings, arena, &settings->present, &settings->sampled, streams, sizes);
    samples->rings.counts_main = settings->command.pid;
    samples->rings.groups = ARENA_ARRAY(arena, struct sample_group, streams * scene->plan->core_count);
    scene->box->reader.look_ahead = (struct look_ahead){look_ahead, look_ahead_remaps, &samples->rings.merge};
    allotment_enter(allotment, BUDGET_RINGS, arena);
    allotment->parts[BUDGET_RINGS] +=
        cpu_rings_bytes(&settings->present, cpus_count(&settings->sampled), streams, sizes);
    allotment_note(allotment, "sample_ring_bytes", sizes.samples_bytes);
    allotment_note(allotment, "sideband_ring_bytes", sizes.sideband_bytes);
    allotment_note(allotment, "audit_ring_bytes", sizes.audit_bytes);
    allotment_note(allotment, "stack_copy_bytes", sizes.stack_bytes);
}

static void describe_main_stream(struct samples *samples, struct sample_stream *stream)
{
    const struct counter_plan *plan = samples->scene->plan;
    const struct core_plan *reading = sample_group_reading_core(plan);
    struct cpu_rings *rings = &samples->rings;
    for (const struct core_plan *core = plan->cores; core < plan->cores + plan->core_count; core++)
        if (core->samples)
            sample_group_describe(&rings->groups[rings->group_count++], samples->scene->settings, plan, core);
    *stream = (struct sample_stream){rings->groups->names[0], reading ? &samples->reads : NULL,
                                     sample_group_logged(plan), .continuous = true};
    if (!reading)
        return;
    for (uint32_t i = 0; i < reading->sample_metric.operand_count; i++) {
        samples->reads.names[i] = wire_text(reading->events[reading->sample_metric.operands[i]].name);
        samples->operands[i] = i;
    }
    samples->reads.metric = wire_metric(&reading->sample_metric, samples->operands);
}

static void describe_other_streams(struct samples *samples, struct sample_stream *streams)
{
    const struct counter_plan *plan = samples->scene->plan;
    struct cpu_rings *rings = &samples->rings;
    uint16_t stream = 0;
    for (size_t position = 0; position < ALSO_SAMPLED_MAX; position++) {
        stream += also_sampled_anywhere(plan, position);
        for (const struct core_plan *core = plan->cores; core < plan->cores + plan->core_count; core++) {
            if (position >= core->also_count || core->also[position].why_not[0])
                continue;
            struct sample_group *group = &rings->groups[rings->group_count++];
            sample_group_describe_also(group, samples->scene->settings, core, position);
            group->stream = stream;
            streams[stream] = (struct sample_stream){group->names[0], .continuous = true};
            WireSeries *series = &samples->counts[stream - 1].series;
            *series = (WireSeries)WIRE_INIT(SERIES);
            series->name = wire_text(group->names[0]);
            series->unit = wire_text(perf_is_clock(group->codes) ? "ns" : "events");
        }
    }
}

static int open_rings(void *state, struct error *error)
{
    struct samples *samples = state;
    struct scene *scene = samples->scene;
    struct cpu_rings *rings = &samples->rings;
    struct pipeline *pipeline = scene->pipeline;
    const struct machine *machine = machine_named(scene->names.machine);
    int result =
        samples_probe(scene->settings, scene->plan, &rings->setup, &pipeline->books.limitations, error);
    if (result < 0)
        return result;
    attributor_set_machine(&pipeline->attributor, machine);
    if (rings->sizes.stack_bytes && machine &&
        perf_setup_copy_stacks(&rings->setup, machine->sampled_registers, rings->sizes.stack_bytes,
                               (unsigned)scene->plan->cores[0].core.probe_cpu))
        pipeline->attributor.unwinder.machine = machine;
    else
        scene_lacks(scene, LACKS_STACK_COPIES, scene->settings->unwind == UNWIND_AUTO);
    describe_main_stream(samples, pipeline->profile.streams);
    describe_other_streams(samples, pipeline->profile.streams);
    governor_start(scene->governor, scene->settings->cpu_limit_ppm,
                   rings->groups->period && !rings->groups->is_nominal
                       ? DIVISOR_MAX
                       : LESSER(scene->settings->frequency, DIVISOR_MAX));
    return cpu_rings_open(rings, scene->epoll_fd, error);
}

static void survey(void *state)
{
    struct samples *samples = state;
    cpu_rings_enable(&samples->rings, true, true);
    live_box_start(samples->scene->box, samples->scene->pipeline->books.limitations);
}

static void start(void *state)
{
    struct samples *samples = state;
    unsampled_start(&samples->unsampled, &samples->rings);
    samples->counted_ns = samples->scene->pipeline->profile_start_ns = monotonic_ns();
    cpu_rings_enable(&samples->rings, false, true);
}

void samples_announce(const struct samples *samples)
{
    const struct cpu_rings *rings = &samples->rings;
    char cpus[128];
    char events[512] = "";
    struct cpus sampled = cpu_rings_sampled(rings);
    cpus_format(&sampled, cpus, sizeof(cpus));
    for (const struct sample_group *group = rings->groups; group < rings->groups + rings->group_count;
         group++) {
        if (group > rings->groups && group->stream == group[-1].stream)
            continue;
        text_append(events, sizeof(events), "%s%s ", group->stream ? " and " : "", group->names[0]);
        if (group->period && !group->is_nominal)
            text_append(events, sizeof(events), "with a period of %" PRIu64, group->period);
        else
            text_append(events, sizeof(events), "at %u Hz", group->frequency);
    }
    log_info("ready: sampling %s on CPUs %s, by %s, within %s", events, cpus,
             samples->scene->pipeline->attributor.unwinder.machine ? "unwind tables" : "frame pointers",
             units_size(samples->scene->settings->memory_bytes).text);
}

static bool wants_round(void *state)
{
    return cpu_rings_worth_reading(&((struct samples *)state)->rings);
}

static int64_t round_ns(const void *state)
{
    const struct scene *scene = ((const struct samples *)state)->scene;
    if (scene->box->cgroups.polled)
        return POLLING_ROUND_NS;
    return live_box_settled(scene->box) && scene->governor->divisor == 1 && !scene->governor->ration
               ? SETTLED_ROUND_NS
               : ROUND_NS;
}

static void take_record(void *context, const struct record *record)
{
    struct samples *samples = context;
    struct governed_work *work = &samples->scene->governor->work;
    pipeline_take(samples->scene->pipeline, record);
    if (++samples->records % RECORDS_BETWEEN_LOOKS == 0)
        breather_pause();
    if (!record->stream)
        unsampled_note(&samples->unsampled, record);
    if (!record->sideband)
        work->samples++;
    else if (samples->rings.merge.current->audit)
        samples->audit(samples->audit_context, record);
    else if (record->kind == RECORD_LOST)
        work->records_lost += record->lost;
    else
        work->records_followed++;
    if (record->sideband && samples->scene->follow)
        samples->scene->follow(samples->scene, record);
}

static void read_rings(void *state, int64_t now_ns)
{
    struct samples *samples = state;
    struct scene *scene = samples->scene;
    int64_t read_ns = LESSER(now_ns, monotonic_ns());
    if (scene->ending)
        cpu_rings_enable(&samples->rings, true, false);
    samples->rings.merge.ration = governor_ring_ration(scene->governor, read_ns - samples->read_ns,
                                                       cpus_count(&scene->settings->present));
    samples->read_ns = read_ns;
    live_box_next_round(scene->box, read_ns, scene->governor->divisor);
    ring_merge_round(&samples->rings.merge, scene->ending ? INT64_MAX : now_ns, take_record, samples);
}

static void follow_hotplug(void *state, int64_t now_ns, bool thorough)
{
    struct samples *samples = state;
    struct scene *scene = samples->scene;
    struct cpus changed = {0};
    if (!thorough || scene->ending || scene->settings->command.pid)
        return;
    bool returned = cpu_rings_tend(&samples->rings, now_ns, &changed);
    counters_reopen(scene->counters, &changed);
    if (!returned)
        return;
    /* A CPU that came back has run for a while without sideband. */
    const struct record gap = {.kind = RECORD_GAP, .sideband = true};
    pipeline_take(scene->pipeline, &gap);
    samples->audit(samples->audit_context, &gap);
    proc_reading_preload(&scene->box->reader);
}

/* The kernel reports what a full ring lost only with the next sample. */
static void pause_samples(struct samples *samples)
{
    read_rings(samples, monotonic_ns());
    if (cpu_rings_crowded(&samples->rings))
        usleep(1000 + 2000000 / GREATER(samples->scene->settings->frequency, 4));
    cpu_rings_enable(&samples->rings, false, false);
}

void samples_set_frequency(struct samples *samples, uint32_t frequency)
{
    pause_samples(samples);
    read_rings(samples, monotonic_ns());
    samples->rings.ordered_hz = frequency;
    cpu_rings_divide(&samples->rings, samples->scene->governor->divisor);
}

static void obey(void *state)
{
    struct samples *samples = state;
    const struct governor *governor = samples->scene->governor;
    samples->rings.merge.ration =
        governor_ring_ration(governor, 0, 1); /* so that they wake the agent or not */
    if (governor->divisor != samples->rings.divisor)
        samples_set_frequency(samples, samples->rings.ordered_hz);
}

/* A loss belongs in the profile that has its time. */
static void await_losses(struct samples *samples, int64_t *now_ns)
{
    int64_t wait_ns = LESSER(NS_PER_S / GREATER(samples->scene->settings->frequency, 1), REPORT_WAIT_NS);
    for (int tries = 0; tries < REPORT_TRIES && ring_merge_owes_report(&samples->rings.merge); tries++) {
        nanosleep(&(struct timespec){.tv_nsec = wait_ns}, NULL);
        read_rings(samples, *now_ns = monotonic_ns());
    }
}

static void report_counts(struct samples *samples)
{
    struct scene *scene = samples->scene;
    int64_t now_ns = monotonic_ns();
    cpu_rings_count(&samples->rings);
    for (uint32_t stream = 1; stream < samples->rings.streams; stream++) {
        struct event_count *count = &samples->counts[stream - 1];
        count->point = (WirePoint)WIRE_INIT(SERIES__POINT);
        count->point.value = (double)samples->rings.counts[stream];
        count->point.covered_ns = (uint64_t)GREATER(now_ns - samples->counted_ns, 1);
        count->points = &count->point;
        count->series.points = &count->points;
        count->series.n_points = 1;
        scene->series[scene->series_count++] = &count->series;
        samples->rings.counts[stream] = 0;
    }
    samples->counted_ns = now_ns;
}

/* 0 unless a command has ended that was sampled on every CPU. */
static uint64_t command_cpu_ns(const struct scene *scene)
{
    const struct settings *settings = scene->settings;
    bool is_whole = cpus_count(&settings->sampled) == cpus_count(&settings->present);
    return scene->ending && settings->command.cpu_ns && is_whole ? *settings->command.cpu_ns : 0;
}

static void seal(void *state, int64_t *now_ns)
{
    struct samples *samples = state;
    if (!samples->scene->ending)
        await_losses(samples, now_ns);
    report_counts(samples);
    uint64_t rest = unsampled_take(&samples->unsampled, &samples->rings, command_cpu_ns(samples->scene));
    if (rest)
        pipeline_take_unsampled(samples->scene->pipeline, rest, *now_ns);
}

static uint64_t kernel_bytes(const void *state)
{
    return cpu_rings_mapped_bytes(&((const struct samples *)state)->rings);
}

static void stop(void *state)
{
    read_rings(state, monotonic_ns());
    await_losses(state, &(int64_t){0});
    pause_samples(state);
}

static void close_rings(void *state)
{
    cpu_rings_close(&((struct samples *)state)->rings);
}

const struct source sample_source = {.allocate = allocate,
                                     .probe = live_box_probe,
                                     .open = open_rings,
                                     .survey = survey,
                                     .start = start,
                                     .wants_round = wants_round,
                                     .round_ns = round_ns,
                                     .read = read_rings,
                                     .tend = follow_hotplug,
                                     .obey = obey,
                                     .seal = seal,
                                     .kernel_bytes = kernel_bytes,
                                     .stop = stop,
                                     .close = close_rings};
