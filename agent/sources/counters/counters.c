#include "agent/sources/counters/counters.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/linux/bpf/loader.h"
#include "agent/sources/counters/also_sampled.h"
#include "agent/sources/counters/counter_batches.h"
#include "agent/sources/counters/grouping.h"
#include "common/clock.h"
#include "common/log.h"

#define FIRST_CHECK_NS (900 * NS_PER_MS)

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    const struct settings *settings = scene->settings;
    struct counters *counters = scene->counters = state;
    struct program_capacity programs = {settings->counters.programs[0] ? 32 * allotment->scale : 0,
                                        LESSER(2 + allotment->scale, RUN_METERS_MAX)};
    *counters = (struct counters){.scene = scene};
    counting_init(&counters->counting, arena, scene->plan, settings->command.pid);
    program_counting_init(&counters->programs, arena, programs);
    allotment_enter(allotment, BUDGET_COUNTERS, arena);
    allotment->parts[BUDGET_COUNTERS] += scene->plan->arena.size;
    if (settings->counters.by_cgroup)
        allotment->parts[BUDGET_BPF] +=
            cgroup_counting_bytes(scene->box->cgroups.table.entries.capacity, &settings->present);
    if (programs.programs)
        allotment->parts[BUDGET_BPF] += run_meters_bytes(programs.meters, &settings->present);
}

static void give_up_cgroups(struct counters *counters, const struct error *error)
{
    log_warning("--cgroup-counters: %s", error->text);
    cgroup_counting_stop(&counters->cgroups);
    scene_lacks(counters->scene, LACKS_CGROUP_COUNTERS, true);
}

/* What cannot be loaded is logged, and the run goes on without it. */
static int load_programs(void *state, struct error *error)
{
    struct counters *counters = state;
    const struct settings *settings = counters->scene->settings;
    uint32_t cgroups = counters->scene->box->cgroups.table.entries.capacity;
    if (settings->counters.by_cgroup && counters->counting.cpu_count &&
        cgroup_counting_start(&counters->cgroups, cgroups, &settings->present, error) < 0)
        give_up_cgroups(counters, error);
    if (settings->counters.programs[0] &&
        program_counting_start(&counters->programs, settings->counters.programs, &settings->interval_ns,
                               &counters->counting, &settings->present, error) < 0) {
        log_warning("--bpf-counters: %s", error->text);
        scene_lacks(counters->scene, LACKS_BPF_COUNTERS, true);
    }
    scene_lacks(counters->scene, LACKS_BPF_FENTRY, counters->programs.unmetered);
    return 0;
}

static void open_cpu(struct counters *counters, struct cpu_counters *cpu)
{
    struct error error;
    counting_open(&counters->counting, cpu);
    if (counters->cgroups.object &&
        cgroup_counting_adopt(&counters->cgroups, &counters->counting, cpu, &error) < 0)
        give_up_cgroups(counters, &error);
    if (run_meters_work(&counters->programs.meters) &&
        run_meters_adopt(&counters->programs.meters, cpu, &error) < 0) {
        log_warning("--bpf-counters: %s", error.text);
        counters->programs.unmetered = true;
    }
    counters->check_ns = monotonic_ns() + FIRST_CHECK_NS;
}

static void open_core(struct counters *counters, size_t core)
{
    struct counting *counting = &counters->counting;
    const struct core_plan *plan = &counting->plan->cores[core];
    scene_lacks(counters->scene, LACKS_COUNTERS, grouping_log_left_out(plan));
    size_t slots;
    size_t split = counter_map_groups(plan, &slots);
    if ((counters->cgroups.object || run_meters_work(&counters->programs.meters)) &&
        split < plan->group_count) {
        log_warning("only the first %zu groups of `plan` can be read from BPF; the rest are counted for the "
                    "box alone",
                    split);
        scene_lacks(counters->scene, LACKS_COUNTERS, true);
    }
    for (size_t i = 0; i < counting->cpu_count; i++)
        if (counting->cpus[i].core == core)
            open_cpu(counters, &counting->cpus[i]);
}

static void log_branches_left_out(const struct core_plan *plan)
{
    const struct branch_plan *branches = &plan->branches;
    const char *on = plan->core.pmu[0] ? " on " : "";
    if (branches->why_not)
        log_warning("branch stacks are left out%s%s: %s. Sampling goes on without", on, plan->core.pmu,
                    branches->why_not);
    for (size_t i = 0; !branches->why_not && i < branches->asked_count; i++)
        if (branches->asked[i].why_not[0])
            log_warning("%s is not logged with branches%s%s: %s", branches->asked[i].event.name, on,
                        plan->core.pmu, branches->asked[i].why_not);
}

static void start(void *state)
{
    struct counters *counters = state;
    counters->start_ns = monotonic_ns();
    for (size_t core = 0; core < counters->counting.plan->core_count; core++) {
        const struct core_plan *plan = &counters->counting.plan->cores[core];
        scene_lacks(counters->scene, LACKS_ALSO_SAMPLE, also_sampled_log_left_out(plan));
        log_branches_left_out(plan);
        scene_lacks(counters->scene, LACKS_BRANCHES, plan->branches.why_not);
        for (size_t i = 0; i < plan->branches.asked_count; i++)
            scene_lacks(counters->scene, LACKS_BRANCH_COUNTERS, plan->branches.asked[i].why_not[0]);
        open_core(counters, core);
    }
}

void counters_reopen(struct counters *counters, const struct cpus *changed)
{
    if (cpus_count(changed))
        counting_read(&counters->counting);
    for (size_t i = 0; i < counters->counting.cpu_count; i++)
        if (cpus_has(changed, counters->counting.cpus[i].cpu))
            open_cpu(counters, &counters->counting.cpus[i]);
}

struct report_context {
    struct counter_batches batches; /* first, so that counter_batches_add takes this too */
    struct cgroups *cgroups;
    char path[CGROUP_PATH_BYTES];
};

static const char *name_cgroup(void *context, uint64_t id)
{
    struct report_context *report = context;
    if (!cgroups_v2_path(report->cgroups, id, report->path))
        snprintf(report->path, sizeof(report->path), "[cgroup %" PRIu64 "]", id);
    return report->path;
}

static void log_silent(struct counters *counters, size_t core)
{
    uint32_t fresh = counting_silent(&counters->counting, core) & ~counters->logged_silent[core];
    counters->logged_silent[core] |= fresh;
    for (; fresh; fresh &= fresh - 1)
        log_warning("%s has run and counted nothing, so this PMU may not implement it. No metric is made "
                    "from it until it counts",
                    counters->counting.plan->cores[core].events[__builtin_ctz(fresh)].name);
}

/* `changing` is a core that is about to be planned again, or CORES_MAX. */
static void report(struct counters *counters, size_t changing)
{
    struct pipeline *pipeline = counters->scene->pipeline;
    scene_lacks(counters->scene, LACKS_BPF_HOLD, counters->programs.unheld);
    pipeline_balance(pipeline);
    if (counters->cgroups.object)
        cgroup_counting_turn(&counters->cgroups, &counters->counting, changing);
    counting_read(&counters->counting);
    int64_t now_ns = monotonic_ns();
    struct report_context context = {
        .batches = {{{counters->start_ns, now_ns}, counter_batches_describe},
                    pipeline->sink,
                    &counters->counting,
                    counters->interval++,
                    counters->programs.wanted != NULL},
        .cgroups = &counters->scene->box->cgroups,
    };
    counting_report(&counters->counting, counter_batches_add, &context);
    if (counters->cgroups.object)
        cgroup_counting_report(&counters->cgroups, counters->counting.plan, name_cgroup, counter_batches_add,
                               &context);
    program_counting_report(&counters->programs, now_ns - counters->start_ns, changing, counter_batches_add,
                            &context);
    SINK_CALL(pipeline->sink, take_reading, &context.batches.head, NULL);
    counters->start_ns = now_ns;
    scene_lacks(counters->scene, LACKS_BPF_FENTRY, counters->programs.unmetered);
    scene_lacks(counters->scene, LACKS_TABLE_ROOM, counters->programs.overflowed);
    for (size_t core = 0; core < counters->counting.plan->core_count; core++)
        log_silent(counters, core);
}

static int64_t round_ns(const void *state)
{
    const struct counters *counters = state;
    return LESSER(counters->check_ns ? NS_PER_S : INT64_MAX, program_counting_period_ns(&counters->programs));
}

/* A replan ends the interval early, since its readings are of the old groups. */
static void check(void *state, int64_t now_ns, bool thorough)
{
    (void)thorough;
    struct counters *counters = state;
    struct counting *counting = &counters->counting;
    if (counters->scene->ending)
        return;
    program_counting_check(&counters->programs, now_ns);
    if (counters->check_ns && now_ns >= counters->check_ns) {
        counters->check_ns = 0;
        counting_read(counting);
    }
    for (size_t core = 0; core < counting->plan->core_count; core++) {
        if (!counting_needs_replan(counting, core, now_ns))
            continue;
        report(counters, core);
        counting_replan(counting, core, now_ns);
        open_core(counters, core);
    }
}

static void seal(void *state, int64_t *now_ns)
{
    (void)now_ns;
    struct counters *counters = state;
    if (counters->counting.cpu_count || counters->programs.wanted)
        report(counters, CORES_MAX);
}

static uint64_t kernel_bytes(const void *state)
{
    const struct counters *counters = state;
    const struct bpf_object *objects[] = {counters->cgroups.object, counters->programs.meters.object};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        bytes += objects[i] ? bpf_loader_map_bytes(objects[i]) : 0;
    return bytes;
}

static void stop(void *state)
{
    program_counting_finish(&((struct counters *)state)->programs);
}

static void close_all(void *state)
{
    struct counters *counters = state;
    program_counting_stop(&counters->programs);
    cgroup_counting_stop(&counters->cgroups);
    for (size_t i = 0; i < counters->counting.cpu_count; i++)
        counting_close(&counters->counting.cpus[i]);
}

const struct source counter_source = {.allocate = allocate,
                                      .open = load_programs,
                                      .start = start,
                                      .round_ns = round_ns,
                                      .tend = check,
                                      .seal = seal,
                                      .kernel_bytes = kernel_bytes,
                                      .stop = stop,
                                      .close = close_all};
