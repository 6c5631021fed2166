#include "agent/sources/counters/counter_plan.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "agent/sources/counters/also_sampled.h"
#include "agent/sources/counters/branch_plan.h"
#include "agent/sources/counters/grouping.h"
#include "common/log.h"
#include "common/text.h"

struct maker {
    struct core_plan *plan;
    const struct catalogue *catalogue;
    struct error *error;
    struct metric *metric; /* room for one */
    bool has_programs;
    uint32_t misspelt; /* wants that are events which this core has never heard of */
};

/* The event's position among the core's, where it is added with its leader if it is new. */
static int enlist(struct maker *maker, const struct event *event, uint32_t *set)
{
    struct core_plan *plan = maker->plan;
    struct event leader;
    int result = 0;
    if (perf_is_clock(&event->code) && (event->code.exclude_user || event->code.exclude_kernel))
        return error_set(maker->error, EINVAL,
                         "the kernel counts a clock in every mode, so %s would mislead; leave out :u and :k",
                         event->name);
    if (event->leader[0] &&
        (result = event_resolve(&leader, event->leader, &plan->core, maker->catalogue, maker->error)) == 0) {
        leader.leader[0] = '\0';
        result = enlist(maker, &leader, set);
    }
    if (result < 0)
        return result;
    size_t position = 0;
    while (position < plan->event_count && strcasecmp(plan->events[position].name, event->name) != 0)
        position++;
    if (position == PACKING_EVENTS_MAX)
        return error_set(maker->error, E2BIG, "at most %d different events can be counted; ask for fewer",
                         PACKING_EVENTS_MAX);
    if (position == plan->event_count)
        plan->events[plan->event_count++] = *event;
    *set |= UINT32_C(1) << position;
    return (int)position;
}

/* What the core lacks is left out; any other failure is returned. */
static int fill(struct maker *maker, struct want *want, const char *name, bool is_metric)
{
    struct metric *metric = maker->metric;
    const struct core *core = &maker->plan->core;
    *metric = (struct metric){.operand_count = 1};
    int result = is_metric ? metric_resolve(metric, name, core, maker->catalogue, maker->error)
                           : event_resolve(metric->operands, name, core, maker->catalogue, maker->error);
    *want = (struct want){.least = metric->least, .most = metric->most, .group = -1};
    text_copy(want->name, sizeof(want->name), name);
    text_copy(want->formula, sizeof(want->formula), result < 0 && is_metric ? "?" : metric->formula);
    for (size_t i = 0; result >= 0 && i < metric->operand_count; i++)
        if ((result = enlist(maker, &metric->operands[i], &want->events)) >= 0)
            want->operands[want->operand_count++] = (uint8_t)result;
    if (result >= 0)
        return 0;
    want->events = want->operand_count = 0;
    text_copy(want->why_not, sizeof(want->why_not), maker->error->text);
    return result == -ENOENT ? 0 : result;
}

static int add_want(struct maker *maker, const char *name, bool is_metric)
{
    struct core_plan *plan = maker->plan;
    for (size_t i = 0; i < plan->want_count; i++)
        if (strcasecmp(plan->wants[i].name, name) == 0 && (plan->wants[i].formula[0] != '\0') == is_metric)
            return 0;
    if (plan->want_count == PACKING_WANTS_MAX)
        return error_set(maker->error, E2BIG, "at most %d events and metrics can be asked for",
                         PACKING_WANTS_MAX);
    int result = fill(maker, &plan->wants[plan->want_count], name, is_metric);
    bool misspelt = result == -EINVAL && !is_metric; /* it may be another core's alias */
    maker->misspelt |= (uint32_t)misspelt << plan->want_count++;
    return misspelt ? 0 : result;
}

static int add_wants(struct maker *maker, const char *names, bool are_metrics, int depth)
{
    char list[COUNTER_LIST_BYTES];
    text_copy(list, sizeof(list), names);
    int result = 0;
    for (char *rest = list, *name; result == 0 && (name = event_list_next(&rest));) {
        const char *members =
            are_metrics && depth < 3 ? metric_members(name, &maker->plan->core, maker->catalogue) : NULL;
        if (!are_metrics && maker->has_programs &&
            (strcasecmp(name, "runs") == 0 || strcasecmp(name, "run-time") == 0))
            continue; /* these are always counted for programs */
        result = members ? add_wants(maker, members, true, depth + 1) : add_want(maker, name, are_metrics);
    }
    return result;
}

static int resolve_sample_event(struct maker *maker, const char *name)
{
    struct core_plan *plan = maker->plan;
    int result = event_resolve(&plan->sample_event, name, &plan->core, maker->catalogue, maker->error);
    if (result == 0 && !event_can_sample(&plan->sample_event, &plan->core))
        result = error_set(maker->error, ENOENT, "%s can be counted here, but cannot drive sampling", name);
    plan->samples = result == 0;
    struct event own;
    if (plan->samples && strcasecmp(name, "cycles") == 0 &&
        catalogue_find(maker->catalogue, plan->core.model, ENTRY_EVENT, "cycle_counter") &&
        event_resolve(&own, "cycle_counter", &plan->core, maker->catalogue, maker->error) == 0) {
        plan->sample_event.code = own.code;
        plan->sample_event.counters = own.counters;
    }
    const struct event_code *code = &plan->sample_event.code;
    if (result != -ENOENT || !(code->exclude_user || code->exclude_kernel))
        return result;
    /* Some PMUs cannot tell the modes apart. The event is then named for what it is. */
    char plain[EVENT_NAME_BYTES];
    struct error first = *maker->error;
    text_copy(plain, sizeof(plain), name);
    event_cut_modifiers(plain, &plan->sample_event.code);
    if (resolve_sample_event(maker, plain) == 0) {
        log_warning("this PMU refuses to leave out a mode, so %s drives sampling in place of %s", plain,
                    name);
        return 0;
    }
    *maker->error = first;
    return result;
}

/* One core that can is enough for an event that the user named. The default must be the same on all. */
static int choose_sample_event(struct maker *makers, size_t count, const char *name)
{
    size_t able = 0;
    int failure = 0;
    for (size_t i = 0; i < count; i++) {
        int result = resolve_sample_event(&makers[i], *name ? name : "cycles");
        able += result == 0;
        failure = result < 0 ? result : failure;
    }
    if (!*name)
        return able == count && (count > 1 || !core_is_real(&makers->plan->core) || perf_cycles_fire())
                   ? 0
                   : choose_sample_event(makers, count, "cpu-clock");
    if (!able)
        error_prefix(makers->error, "--sample-event: ");
    return able ? 0 : failure;
}

static int add_sample_metric(struct maker *maker, const char *name)
{
    struct want *want = &maker->plan->sample_metric;
    if (metric_members(name, &maker->plan->core, maker->catalogue))
        return error_set(maker->error, EINVAL, "--sample-metric takes one metric, and %s is several", name);
    int result = fill(maker, want, name, true);
    if (result == 0 && want->operand_count > SAMPLE_READS_MAX)
        return error_set(maker->error, EINVAL, "--sample-metric: samples can read at most %d events",
                         SAMPLE_READS_MAX);
    if (result == 0 && strstr(want->formula, "cpu_seconds"))
        return error_set(maker->error, EINVAL,
                         "--sample-metric: %s needs cpu_seconds, which samples do not have", name);
    return result;
}

static int fill_core(struct maker *maker, const struct counter_request *request)
{
    struct core_plan *plan = maker->plan;
    if (request->general_counters)
        plan->core.general_counters = (unsigned)request->general_counters;
    struct event cycles;
    bool watchdog =
        request->watchdog || (core_is_real(&plan->core) && file_number("/proc/sys/kernel/nmi_watchdog", 0));
    if (watchdog && event_resolve(&cycles, "cycles", &plan->core, maker->catalogue, maker->error) == 0)
        plan->watchdog_counters = cycles.counters;
    const char *events = request->events;
    if (maker->has_programs && !*events && !request->metrics[0])
        events = plan->core.general_counters ? "cycles,instructions" : "cpu-clock";
    int result = add_wants(maker, events, false, 0);
    result = result < 0 ? result : add_wants(maker, request->metrics, true, 0);
    if (result == 0 && request->sample_metric[0])
        result = add_sample_metric(maker, request->sample_metric);
    result = result < 0 ? result : branch_plan_make(plan, request, maker->catalogue, maker->error);
    grouping_arrange(plan, 0);
    return result;
}

static int fill_cores(struct counter_plan *plan, const struct counter_request *request,
                      const struct catalogue *catalogue, struct error *error)
{
    struct metric metric;
    struct maker makers[CORES_MAX];
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        makers[i] = (struct maker){i < plan->core_count ? &plan->cores[i] : NULL,
                                   catalogue,
                                   error,
                                   &metric,
                                   request->programs[0] != 0,
                                   0};
    int result = choose_sample_event(makers, plan->core_count, request->sample_event);
    result = result < 0 ? result : also_sampled_plan(plan, request->also_sampled, catalogue, error);
    uint32_t misspelt = UINT32_MAX;
    for (size_t i = 0; result == 0 && i < plan->core_count; i++) {
        result = fill_core(&makers[i], request);
        misspelt &= makers[i].misspelt; /* events come first, so they have the same positions on every core */
    }
    if (result == 0 && misspelt)
        return error_set(error, EINVAL, "--event: %s", plan->cores[0].wants[__builtin_ctz(misspelt)].why_not);
    return result == -E2BIG ? -EINVAL : result;
}

static int make(struct counter_plan *plan, const struct counter_request *request, const struct cpus *cpus,
                const struct catalogue *catalogue, struct error *error)
{
    struct core cores[CORES_MAX];
    int count = request->models[0] ? cores_imagine(cores, catalogue, request->models, error)
                                   : (int)cores_find(cores, catalogue, cpus);
    if (count <= 0)
        return count < 0 ? count
                         : error_set(error, EINVAL, "there is no CPU to sample; name some with --cpus");
    plan->core_count = (size_t)count;
    if (arena_map(&plan->arena,
                  round_up(plan->core_count * sizeof(*plan->cores) + 16, (size_t)getpagesize())) < 0)
        return error_set(error, ENOMEM, "no memory for the counters' plan");
    plan->cores = ARENA_ARRAY(&plan->arena, struct core_plan, count);
    for (int i = 0; i < count; i++)
        plan->cores[i].core = cores[i];
    return fill_cores(plan, request, catalogue, error);
}

int counter_plan_make(struct counter_plan *plan, const struct counter_request *request,
                      const struct cpus *cpus, struct error *error)
{
    struct catalogue catalogue;
    *plan = (struct counter_plan){0};
    int result = catalogue_load(&catalogue, request->metric_file, error) < 0
                     ? -EINVAL
                     : make(plan, request, cpus, &catalogue, error);
    catalogue_free(&catalogue);
    if (result < 0)
        counter_plan_free(plan);
    return result;
}

void counter_plan_free(struct counter_plan *plan)
{
    arena_unmap(&plan->arena);
    *plan = (struct counter_plan){0};
}

struct core_plan *counter_plan_core(const struct counter_plan *plan, unsigned cpu)
{
    for (size_t i = 0; i < plan->core_count; i++)
        if (cpus_has(&plan->cores[i].core.cpus, cpu))
            return &plan->cores[i];
    return NULL;
}
