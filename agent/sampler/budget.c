#include "agent/sampler/budget.h"

#include <errno.h>
#include <unistd.h>

#include "agent/courier/courier.h"
#include "agent/courier/queue.h"
#include "agent/linux/code_parts.h"
#include "agent/linux/library_pool.h"
#include "agent/sampler/capture.h"
#include "agent/sampler/sample_group.h"
#include "common/units.h"

const char *const budget_part_names[BUDGET_PARTS] = {
    [BUDGET_CODE] = "code",
    [BUDGET_PROCESSES] = "stacks",
    [BUDGET_LIBRARIES] = "libraries",
    [BUDGET_RINGS] = "rings",
    [BUDGET_ATTRIBUTION] = "attribution",
    [BUDGET_UNWINDING] = "unwinding",
    [BUDGET_AGGREGATION] = "aggregation",
    [BUDGET_ENCODING] = "encoding",
    [BUDGET_SYMBOLS] = "symbols",
    [BUDGET_COUNTERS] = "counters",
    [BUDGET_BPF] = "bpf",
    [BUDGET_SCRATCH] = "scratch",
    [BUDGET_SOCKET] = "socket",
    [BUDGET_QUEUE] = "queue",
    [BUDGET_UNUSED] = "unused",
};

enum {
    SCALE_MAX = 48,
    /* The deepest stacks of the three processes and their pages of data, as measured, with room to spare. */
    STACK_BYTES = 160 * 1024,
    DATA_PAGES = 12,
    USUAL_SAMPLE_BYTES = 168,
    QUEUE_BYTES_MAX = 16 << 20,
};

static size_t ring_bytes(size_t wanted, size_t least, size_t most)
{
    size_t size = GREATER(least, (size_t)getpagesize());
    while (2 * size <= LESSER(wanted, most))
        size *= 2;
    return size;
}

/* It holds one BPF program's line information. What the smallest budgets cannot spare, the default one can:
 * enough for 100,000 instructions that each have a line. */
static size_t scratch_bytes(const struct settings *settings)
{
    size_t beyond = settings->memory_bytes - LESSER(3 * MIB - 128 * KIB, settings->memory_bytes);
    /* A router's 4M is better spent on unwinding. */
    size_t spared = beyond - LESSER(MIB, beyond);
    size_t share = LESSER(beyond * 2 / 5, spared / 2);
    return round_up(LESSER(48 * KIB + share, 32 * MIB), (size_t)getpagesize());
}

/* But for copies of the stack, they stay within the 516K a CPU that the kernel lets an unprivileged user
 * lock. */
static struct ring_sizes plan_rings(const struct settings *settings, const struct budget *budget,
                                    uint32_t scale)
{
    const struct stack_copies *copies = &budget->copies;
    size_t share = (size_t)scale * 64 * KIB / cpus_count(&settings->present);
    bool dense = settings->frequency > 500 || settings->period || sample_group_has_branches(budget->counters);
    bool reads = sample_group_reading_core(budget->counters);
    struct ring_sizes sizes = {
        .samples_bytes = copies->bytes
                             ? copies->ring_bytes
                             : ring_bytes(share, budget->sample_ring_least, dense ? 256 * KIB : 128 * KIB),
        .sideband_bytes = ring_bytes(share, 32 * KIB, 128 * KIB),
        .audit_bytes = ring_bytes(share / 2, 8 * KIB, dense || copies->bytes ? 64 * KIB : 128 * KIB),
        .stack_bytes = copies->bytes,
    };
    /* The kernel wakes the agent whenever it has written so much, whether or not that has been read. Plain
     * samples at a low rate leave a second's room, so that an idle box is woken seldom. */
    size_t room = GREATER(settings->frequency * USUAL_SAMPLE_BYTES, sizes.samples_bytes / 4);
    if (copies->wakes_early)
        sizes.samples_wake_bytes = sizes.samples_bytes / 4;
    else if (dense || copies->bytes || reads)
        sizes.samples_wake_bytes = sizes.samples_bytes / 2;
    else
        sizes.samples_wake_bytes = sizes.samples_bytes - LESSER(room, sizes.samples_bytes / 2);
    return sizes;
}

size_t budget_plan_overhead(struct budget *budget, const struct settings *settings)
{
    size_t page = (size_t)getpagesize();
    size_t *parts = budget->parts;
    parts[BUDGET_CODE] = code_parts_bytes(budget->unused_code);
    parts[BUDGET_PROCESSES] = STACK_BYTES + DATA_PAGES * page;
    parts[BUDGET_LIBRARIES] = LIBRARY_POOL_BYTES + route_budget_bytes(&settings->collector);
    parts[BUDGET_SOCKET] = 2 * budget->pipeline.batch_bytes;
    parts[BUDGET_QUEUE] = round_up(courier_bytes(budget->queue_bytes), page);
    return parts[BUDGET_CODE] + parts[BUDGET_PROCESSES] + parts[BUDGET_LIBRARIES] + parts[BUDGET_SOCKET] +
           parts[BUDGET_QUEUE];
}

static struct attributor_capacity plan_attribution(const struct budget *budget, uint32_t scale)
{
    struct attributor_capacity capacity = {.processes = 128 * scale,
                                           .modules = 128 + 64 * scale,
                                           .kernel_pieces = 192 + 64 * scale,
                                           .cgroups = 64 * scale,
                                           .jit_scale = scale};
    if (budget->cramped && scale == 1) {
        capacity.processes = 80;
        capacity.modules = 128;
        capacity.jit_scale = 0;
    }
    return capacity;
}

static unsigned unused_code(const struct budget *budget, const struct settings *settings)
{
    unsigned unused = CODE_COMMANDS;
    if (!budget->copies.bytes)
        unused |= CODE_UNWINDING;
    if (!settings->collector.secure)
        unused |= CODE_TLS;
    if (!settings_load_bpf(settings))
        unused |= CODE_BPF_LOADER;
    return unused;
}

/* Every capacity grows with one scale. Returns the total, with the smallest queue that suits that scale. */
static size_t plan_scale(struct budget *budget, const struct settings *settings, uint32_t scale)
{
    const struct core_plan *reading = sample_group_reading_core(budget->counters);
    bool by_program = settings->counters.programs[0];
    budget->unused_code = unused_code(budget, settings);
    budget->rings = plan_rings(settings, budget, scale);
    budget->bpf.programs = 32 + 64 * scale;
    budget->bpf.counted =
        (struct program_capacity){by_program ? 32 * scale : 0, LESSER(2 + scale, RUN_METERS_MAX)};
    budget->pipeline = (struct pipeline_capacity){
        .attributor = plan_attribution(budget, scale),
        .unwinding = {budget->copies.bytes ? 1024 * scale : 0, 16 + 4 * scale},
        .rows = 256 + 768 * LESSER(scale, 24),
        .cpus = cpus_end(&settings->present),
        .reads = reading ? reading->sample_metric.operand_count : 0,
        .branches = sample_group_has_branches(budget->counters) ? 512 * LESSER(scale, 24) : 0,
        .branch_slots = sample_group_logged(budget->counters).count,
        .batch_bytes = (32 + 4 * LESSER(scale, 16)) * KIB,
    };
    budget->queue_bytes = QUEUE_CLOSING_RESERVE + 2 * budget->pipeline.batch_bytes + (scale - 1) * 64 * KIB;

    size_t *parts = budget->parts;
    budget->sampler_arena_bytes = round_up(capture_measure(settings, budget), (size_t)getpagesize());
    budget_plan_overhead(budget, settings);
    parts[BUDGET_RINGS] += cpu_rings_bytes(&settings->present, &settings->sampled, budget->rings);
    parts[BUDGET_COUNTERS] += budget->counters->arena.size;
    if (settings->counters.by_cgroup)
        parts[BUDGET_BPF] += cgroup_counting_bytes(budget->pipeline.attributor.cgroups, &settings->present);
    if (by_program)
        parts[BUDGET_BPF] += run_meters_bytes(budget->bpf.counted.meters, &settings->present);
    parts[BUDGET_SCRATCH] = scratch_bytes(settings);
    parts[BUDGET_UNUSED] = 0;
    size_t total = 0;
    for (int part = 0; part < BUDGET_PARTS; part++)
        total += parts[part];
    return total;
}

int budget_plan(struct budget *budget, const struct settings *settings, struct counter_plan *counters,
                struct error *error)
{
    budget->counters = counters;
    budget->sample_ring_least = 32 * KIB;
    budget->cramped = true;
    budget->copies = (struct stack_copies){0};
    /* The scratch space grows with the budget, and so with the least one too. */
    struct settings least = *settings;
    for (least.memory_bytes = 0;
         (budget->least_bytes = round_up(plan_scale(budget, &least, 1), 4 * KIB)) > least.memory_bytes;)
        least.memory_bytes = budget->least_bytes;
    if (settings->memory_bytes < budget->least_bytes)
        return error_set(error, EINVAL,
                         "--memory %s is too small for %u CPUs; the least that works is --memory %s",
                         units_size(settings->memory_bytes).text, cpus_count(&settings->present),
                         units_size(budget->least_bytes).text);
    budget->copies = stack_copies_plan(settings, SIZE_MAX);
    /* Copies must leave the tables more than their least. */
    while (budget->copies.bytes && plan_scale(budget, settings, 2) > settings->memory_bytes)
        budget->copies = stack_copies_plan(settings, budget->copies.ring_bytes / 2);
    uint32_t scale = 1;
    while (scale < SCALE_MAX && plan_scale(budget, settings, scale + 1) <= settings->memory_bytes)
        scale++;
    budget->cramped = false;
    if (plan_scale(budget, settings, scale) > settings->memory_bytes)
        budget->cramped = true;
    /* The smallest rings wake the agent twice a second even on an idle box, so they get what is left next.
     */
    budget->sample_ring_least *= 2;
    if (plan_scale(budget, settings, scale) > settings->memory_bytes)
        budget->sample_ring_least /= 2;
    size_t spare = settings->memory_bytes - plan_scale(budget, settings, scale);

    size_t page = (size_t)getpagesize();
    size_t more_queue = LESSER(spare, QUEUE_BYTES_MAX - budget->queue_bytes) / page * page;
    budget->queue_bytes += more_queue;
    budget->parts[BUDGET_QUEUE] += more_queue;
    budget->parts[BUDGET_UNUSED] = spare - more_queue;
    return 0;
}
