#include "agent/sources/counters/counting.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/sources/counters/grouping.h"
#include "common/log.h"
#include "common/wire.h"

/* The kernel gives each group a turn every tick, which is at most 10 ms. This is ten rounds of turns. */
#define TURN_NS (100 * NS_PER_MS)
#define HELD_NS (600 * NS_PER_S)

/* However the wants are grouped, they take no more slots than if each had a group to itself. */
static size_t slots_at_most(const struct core_plan *plan)
{
    size_t slots = 0;
    for (size_t i = 0; i < plan->want_count; i++)
        slots += (size_t)__builtin_popcount(plan->wants[i].events);
    return slots;
}

void counting_init(struct counting *counting, struct arena *arena, struct counter_plan *plan, bool of_command)
{
    *counting = (struct counting){.plan = plan};
    for (size_t core = 0; core < plan->core_count; core++)
        counting->cpu_count +=
            slots_at_most(&plan->cores[core]) ? of_command ? 1 : cpus_count(&plan->cores[core].core.cpus) : 0;
    struct cpu_counters *next = counting->cpus = ARENA_ARRAY(arena, struct cpu_counters, counting->cpu_count);
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        const struct core_plan *core = counter_plan_core(plan, cpu);
        size_t slots = core ? slots_at_most(core) : 0;
        if (!slots || (of_command && cpu + 1 != cpus_end(&core->core.cpus)))
            continue;
        struct cpu_counters counters = {.cpu = of_command ? UINT32_MAX : cpu,
                                        .core = (size_t)(core - plan->cores)};
        counters.groups = ARENA_ARRAY(arena, struct group_state, core->want_count);
        counters.fds = ARENA_ARRAY(arena, int, slots);
        counters.last = ARENA_ARRAY(arena, uint64_t, slots);
        counters.pending = ARENA_ARRAY(arena, uint64_t, slots);
        if (next)
            *next++ = counters;
    }
}

void counting_close(struct cpu_counters *cpu)
{
    while (cpu->open_slots)
        if (cpu->fds[--cpu->open_slots] >= 0)
            close(cpu->fds[cpu->open_slots]);
}

/* A group that fails keeps its slots, with -1 in them. */
static int open_group(struct cpu_counters *cpu, const struct core_plan *plan,
                      const struct counter_group *group)
{
    int *fds = &cpu->fds[cpu->open_slots];
    int result = 0;
    for (size_t i = 0; i < group->size; i++) {
        struct perf_event_attr attr = {
            .size = sizeof(attr),
            .read_format =
                PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .disabled = i == 0,
        };
        perf_apply_code(&attr, &plan->events[group->members[i]].code);
        if (result >= 0)
            result = perf_open(&attr, cpu->cpu, i ? fds[0] : -1);
        fds[i] = GREATER(result, -1);
        cpu->last[cpu->open_slots++] = 0;
    }
    if (result >= 0)
        return ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0);
    for (size_t i = 0; i < group->size && fds[i] >= 0; fds[i++] = -1)
        close(fds[i]);
    return result;
}

void counting_open(struct counting *counting, struct cpu_counters *cpu)
{
    const struct core_plan *plan = &counting->plan->cores[cpu->core];
    counting_close(cpu);
    for (size_t i = 0; i < plan->group_count; i++) {
        cpu->groups[i] = (struct group_state){.pending = cpu->groups[i].pending};
        int result = open_group(cpu, plan, &plan->groups[i]);
        if (plan->groups[i].on_pmu && (result == -EINVAL || result == -ENOSPC))
            counting->cores[cpu->core].stuck = true;
        else if (result < 0 && result != -ENODEV)
            log_warning("cannot count %s and its group on CPU %u: %s%s",
                        plan->events[plan->groups[i].members[0]].name, cpu->cpu, strerror(-result),
                        result == -EMFILE ? ". Raise RLIMIT_NOFILE (ulimit -n)" : "");
    }
}

static void read_group(struct counting *counting, struct cpu_counters *cpu, size_t number, size_t slot)
{
    const struct core_plan *plan = &counting->plan->cores[cpu->core];
    const struct counter_group *group = &plan->groups[number];
    struct {
        uint64_t size;
        struct group_times times;
        uint64_t values[PACKING_EVENTS_MAX];
    } now;
    /* A CPU that goes offline takes its groups apart. */
    if (read(cpu->fds[slot], &now, sizeof(now)) <= 0 || now.size != group->size)
        return;
    struct group_state *state = &cpu->groups[number];
    struct core_counting *core = &counting->cores[cpu->core];
    uint64_t enabled_ns = now.times.enabled_ns - state->last.enabled_ns;
    uint64_t running_ns = now.times.running_ns - state->last.running_ns;
    state->last = now.times;
    state->pending.enabled_ns += enabled_ns;
    state->pending.running_ns += running_ns;
    state->waited_ns = running_ns ? 0 : state->waited_ns + enabled_ns;
    core->stuck |= group->on_pmu && state->waited_ns > (plan->pmu_group_count + 1) * TURN_NS;
    for (size_t i = 0; i < group->size; i++, slot++) {
        cpu->pending[slot] += now.values[i] - cpu->last[slot];
        cpu->last[slot] = now.values[i];
        core->ran |= (uint32_t)(running_ns && plan->events[group->members[i]].on_pmu) << group->members[i];
        core->counted |= (uint32_t)(now.values[i] != 0) << group->members[i];
    }
}

void counting_read(struct counting *counting)
{
    for (struct cpu_counters *cpu = counting->cpus; cpu < counting->cpus + counting->cpu_count; cpu++) {
        const struct core_plan *plan = &counting->plan->cores[cpu->core];
        for (size_t group = 0, slot = 0; slot < cpu->open_slots; slot += plan->groups[group++].size)
            read_group(counting, cpu, group, slot);
    }
}

void counting_report(struct counting *counting, reading_visitor *visit, void *context)
{
    for (struct cpu_counters *cpu = counting->cpus; cpu < counting->cpus + counting->cpu_count; cpu++) {
        const struct core_plan *plan = &counting->plan->cores[cpu->core];
        for (size_t group = 0, slot = 0; group < plan->group_count; slot += plan->groups[group++].size) {
            struct group_times *times = &cpu->groups[group].pending;
            if (times->enabled_ns)
                visit(context, &(struct counter_reading){.core = cpu->core,
                                                         .group = group,
                                                         .cpu = LESSER(cpu->cpu, WIRE_CPU_UNKNOWN),
                                                         .enabled_ns = times->enabled_ns,
                                                         .running_ns = times->running_ns,
                                                         .values = &cpu->pending[slot]});
            *times = (struct group_times){0};
            memset(&cpu->pending[slot], 0, plan->groups[group].size * sizeof(*cpu->pending));
        }
    }
}

uint32_t counting_silent(const struct counting *counting, size_t core)
{
    return counting->cores[core].ran & ~counting->cores[core].counted;
}

bool counting_needs_replan(const struct counting *counting, size_t core, int64_t now_ns)
{
    const struct core_counting *state = &counting->cores[core];
    return (state->stuck && state->held < counting->plan->cores[core].core.general_counters) ||
           (state->held && now_ns - state->held_since_ns > HELD_NS);
}

/* The kernel does not say how many counters others hold, so one more is assumed until the groups change. */
void counting_replan(struct counting *counting, size_t core, int64_t now_ns)
{
    struct core_counting *state = &counting->cores[core];
    struct core_plan *plan = &counting->plan->cores[core];
    struct counter_group before[PACKING_WANTS_MAX];
    size_t count = plan->group_count;
    memcpy(before, plan->groups, sizeof(before));
    bool shrinking = state->stuck && state->held < plan->core.general_counters;
    do {
        state->held = shrinking ? state->held + 1 : 0;
        grouping_arrange(plan, state->held);
    } while (shrinking && state->held < plan->core.general_counters && plan->group_count == count &&
             memcmp(before, plan->groups, count * sizeof(*before)) == 0);
    state->stuck = false;
    state->held_since_ns = now_ns;
    if (shrinking)
        log_warning("a group of counters never ran: another program holds some, or its events cannot use "
                    "them all. Planned again with %u of %u counters, in %zu groups",
                    plan->core.general_counters - state->held, plan->core.general_counters,
                    plan->pmu_group_count);
}
