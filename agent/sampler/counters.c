#include "agent/sampler/counters.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/counters/branch_plan.h"
#include "agent/counters/grouping.h"
#include "agent/encode/counter_batches.h"
#include "common/clock.h"
#include "common/log.h"

#define FIRST_CHECK_NS (900 * NS_PER_MS)

void counters_init(struct counters *counters, struct arena *arena, struct counter_plan *plan,
                   struct program_capacity programs, struct pipeline *pipeline)
{
    *counters = (struct counters){.pipeline = pipeline};
    counting_init(&counters->counting, arena, plan);
    program_counting_init(&counters->programs, arena, programs);
}

static void lack(struct counters *counters, enum limitation limitation, bool applies)
{
    limitations_add(&counters->pipeline->encoder.device.limitations, limitation, applies);
}

static void give_up_cgroups(struct counters *counters, const struct error *error)
{
    log_warning("--cgroup-counters: %s", error->text);
    cgroup_counting_stop(&counters->cgroups);
    lack(counters, LACKS_CGROUP_COUNTERS, true);
}

void counters_prepare_cgroups(struct counters *counters, uint32_t capacity, const struct cpus *present)
{
    struct error error;
    if (counters->counting.cpu_count &&
        cgroup_counting_start(&counters->cgroups, capacity, present, &error) < 0)
        give_up_cgroups(counters, &error);
}

void counters_prepare_programs(struct counters *counters, const char *wanted, const int64_t *interval_ns,
                               const struct cpus *present)
{
    struct error error;
    if (program_counting_start(&counters->programs, wanted, interval_ns, &counters->counting, present,
                               &error) < 0) {
        log_warning("--bpf-counters: %s", error.text);
        lack(counters, LACKS_BPF_COUNTERS, true);
    }
    lack(counters, LACKS_BPF_FENTRY, counters->programs.unmetered);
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
    lack(counters, LACKS_COUNTERS, grouping_log_left_out(plan));
    size_t slots;
    size_t split = counter_map_groups(plan, &slots);
    if ((counters->cgroups.object || run_meters_work(&counters->programs.meters)) &&
        split < plan->group_count) {
        log_warning("only the first %zu groups of `plan` can be read from BPF; the rest are counted for the "
                    "box alone",
                    split);
        lack(counters, LACKS_COUNTERS, true);
    }
    for (size_t i = 0; i < counting->cpu_count; i++)
        if (counting->cpus[i].core == core)
            open_cpu(counters, &counting->cpus[i]);
}

void counters_start(struct counters *counters)
{
    counters->start_ns = monotonic_ns();
    for (size_t core = 0; core < counters->counting.plan->core_count; core++) {
        const struct core_plan *plan = &counters->counting.plan->cores[core];
        branch_plan_log_left_out(plan);
        lack(counters, LACKS_BRANCHES, plan->branches.why_not);
        for (size_t i = 0; i < plan->branches.asked_count; i++)
            lack(counters, LACKS_BRANCH_COUNTERS, plan->branches.asked[i].why_not[0]);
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
    struct pipeline *pipeline = counters->pipeline;
    lack(counters, LACKS_BPF_HOLD, counters->programs.unheld);
    pipeline_balance(pipeline);
    if (counters->cgroups.object)
        cgroup_counting_turn(&counters->cgroups, &counters->counting, changing);
    counting_read(&counters->counting);
    int64_t now_ns = monotonic_ns();
    struct report_context context = {
        .batches = {&pipeline->encoder, &pipeline->books, &counters->counting, counters->interval++,
                    counters->start_ns, now_ns, counters->programs.wanted != NULL, 0},
        .cgroups = &pipeline->attributor.cgroups,
    };
    counters->start_ns = now_ns;
    struct reading_viewer to =
        counters->viewer.take ? counters->viewer : (struct reading_viewer){counter_batches_add, &context};
    counting_report(&counters->counting, to.take, to.context);
    if (counters->cgroups.object)
        cgroup_counting_report(&counters->cgroups, counters->counting.plan, name_cgroup, counter_batches_add,
                               &context);
    program_counting_report(&counters->programs, now_ns - context.batches.start_ns, changing,
                            counter_batches_add, &context);
    counter_batches_finish(&context.batches);
    lack(counters, LACKS_BPF_FENTRY, counters->programs.unmetered);
    lack(counters, LACKS_TABLE_ROOM, counters->programs.overflowed);
    for (size_t core = 0; core < counters->counting.plan->core_count; core++)
        log_silent(counters, core);
}

/* A replan ends the interval early, since its readings are of the old groups. */
void counters_check(struct counters *counters, int64_t now_ns)
{
    struct counting *counting = &counters->counting;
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

void counters_seal(struct counters *counters)
{
    if (counters->counting.cpu_count || counters->programs.wanted)
        report(counters, CORES_MAX);
}

void counters_stop(struct counters *counters)
{
    program_counting_stop(&counters->programs);
    cgroup_counting_stop(&counters->cgroups);
    for (size_t i = 0; i < counters->counting.cpu_count; i++)
        counting_close(&counters->counting.cpus[i]);
}
