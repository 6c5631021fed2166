#include "agent/sources/samples/unsampled.h"

#include "agent/linux/cpu_times.h"
#include "common/clock.h"

struct theft {
    const struct cpu_rings *rings;
    uint64_t span_ms;
    uint64_t stolen_ns;
};

static struct ring_reader *main_reader(const struct cpu_rings *rings, unsigned cpu)
{
    const struct ring_merge *merge = &rings->merge;
    for (struct ring_reader *reader = merge->readers; reader < merge->readers + merge->count; reader++)
        if (reader->cpu == cpu && !reader->sideband && !reader->stream)
            return reader;
    return NULL;
}

static bool counts_time(const struct cpu_rings *rings)
{
    return rings->counts_main && perf_is_clock(rings->groups->codes);
}

static void note_first_steal(void *rings, unsigned cpu, const uint32_t ticks[CPU_COLUMNS])
{
    struct ring_reader *reader = main_reader(rings, cpu);
    if (reader)
        reader->first_steal_ticks = ticks[CPU_STEAL];
}

void unsampled_start(struct unsampled *unsampled, struct cpu_rings *rings)
{
    unsampled->started_ns = monotonic_ns();
    if (counts_time(rings))
        cpu_times_visit(note_first_steal, rings);
}

/* The command is taken to have lost the same share of its time on a CPU as that CPU has of all time. */
static void add_theft(void *context, unsigned cpu, const uint32_t ticks[CPU_COLUMNS])
{
    struct theft *theft = context;
    const struct ring_reader *reader = main_reader(theft->rings, cpu);
    if (!reader)
        return;
    uint64_t stolen_ms = (uint64_t)(ticks[CPU_STEAL] - reader->first_steal_ticks) * CPU_TICK_MS;
    theft->stolen_ns += reader->counted / theft->span_ms * LESSER(stolen_ms, theft->span_ms);
}

/* A clock counts on while a hypervisor withholds the CPU, though it takes no samples then. */
static uint64_t stolen_ns(const struct cpu_rings *rings, uint64_t span_ms)
{
    struct theft theft = {rings, .span_ms = span_ms};
    if (counts_time(rings))
        cpu_times_visit(add_theft, &theft);
    return theft.stolen_ns;
}

/* Not every stall of a virtual machine is reported. But where the kernel is sampled too, a task can only have
 * left a part of one period on each CPU. */
static uint64_t possible_weight(const struct unsampled *unsampled, const struct cpu_rings *rings)
{
    if (perf_lacks_kernel() || !perf_is_clock(rings->groups->codes) || !unsampled->last_period)
        return UINT64_MAX;
    struct cpus sampled = cpu_rings_sampled(rings);
    return unsampled->exits * cpus_count(&sampled) * unsampled->last_period;
}

uint64_t unsampled_take(struct unsampled *unsampled, struct cpu_rings *rings, uint64_t total_ns)
{
    uint64_t span_ms = (uint64_t)(monotonic_ns() - unsampled->started_ns) / NS_PER_MS + 1;
    uint64_t counted = rings->counts[0];
    uint64_t explained = unsampled->sampled_weight + stolen_ns(rings, span_ms);
    uint64_t rest = counted - LESSER(explained, counted);
    uint64_t possible = possible_weight(unsampled, rings);
    rest = LESSER(rest, possible);
    if (total_ns > counted && perf_is_clock(rings->groups->codes))
        rest += total_ns - counted;
    if (rest <= 2 * unsampled->last_period || rest < counted / 100)
        return 0;
    unsampled->sampled_weight += rest;
    unsampled->exits = 0;
    return rest;
}
