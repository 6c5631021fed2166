#include "agent/sources/counters/grouping.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/log.h"
#include "common/text.h"

static void add_resident(struct packing_problem *problem, uint32_t counters)
{
    if (counters)
        problem->residents[problem->resident_count++] = counters;
}

static bool is_logged(const struct core_plan *plan, const struct event *event)
{
    for (size_t i = 0; i < plan->branches.asked_count; i++)
        if (!plan->branches.asked[i].why_not[0] &&
            strcasecmp(plan->branches.asked[i].event.name, event->name) == 0)
            return true;
    return false;
}

/* The sampling event is the last resident so far. If it logs, it must move to a counter that can. */
static void add_logged(struct packing_problem *problem, struct core_plan *plan, bool is_running)
{
    size_t leader = problem->resident_count - 1;
    for (size_t i = 0; i < plan->branches.asked_count; i++) {
        struct logged_event_plan *logged = &plan->branches.asked[i];
        struct packing_problem tried = *problem;
        if (logged->why_not[0])
            continue;
        if (strcasecmp(logged->event.name, plan->sample_event.name) == 0)
            tried.residents[leader] = logged->event.counters;
        else
            add_resident(&tried, logged->event.counters);
        if (is_running || packing_fits(&tried, 0))
            *problem = tried;
        else
            text_copy(logged->why_not, sizeof(logged->why_not), "no counter that logs is free for it");
    }
}

/* Logged events and the sample metric's are in the sampling event's group, and so are always on the PMU too.
 * Once sampling runs, they stay. */
static void add_sample_group(struct packing_problem *problem, struct core_plan *plan)
{
    struct want *want = &plan->sample_metric;
    add_resident(problem, plan->samples ? plan->sample_event.counters : 0);
    add_logged(problem, plan, plan->arranged);
    size_t before = problem->resident_count;
    bool has_leader = false;
    for (size_t i = 0; i < want->operand_count; i++) {
        const struct event *member = &plan->events[want->operands[i]];
        if (strcasecmp(member->name, plan->sample_event.name) == 0 || is_logged(plan, member))
            continue;
        add_resident(problem, member->counters);
        has_leader |= member->leader[0] != '\0';
    }
    if (!want->operand_count || (!has_leader && packing_fits(problem, 0)) || plan->arranged)
        return;
    text_copy(want->why_not, sizeof(want->why_not),
              has_leader ? "its events need a leader that cannot sample"
                         : "its events do not fit beside the sampling event");
    want->operand_count = 0;
    problem->resident_count = before;
}

/* One that had to take turns on the PMU would miss events, and its weights would be too low. */
static void add_also_sampled(struct packing_problem *problem, struct core_plan *plan)
{
    for (struct also_sampled *also = plan->also; also < plan->also + plan->also_count; also++) {
        struct packing_problem tried = *problem;
        add_resident(&tried, also->why_not[0] ? 0 : also->event.counters);
        if (plan->arranged || also->why_not[0] || (!also->event.leader[0] && packing_fits(&tried, 0)))
            *problem = tried;
        else
            text_copy(also->why_not, sizeof(also->why_not),
                      "no counter is free for it beside the other sampled events");
    }
}

static uint32_t leaders_of(const struct core_plan *plan)
{
    uint32_t leaders = 0;
    for (size_t i = 0; i < plan->event_count; i++)
        for (size_t j = 0; j < plan->event_count; j++)
            leaders |= (uint32_t)(strcasecmp(plan->events[i].leader, plan->events[j].name) == 0) << j;
    return leaders;
}

static uint32_t pmu_events_of(const struct core_plan *plan)
{
    uint32_t events = 0;
    for (size_t i = 0; i < plan->event_count; i++)
        events |= (uint32_t)plan->events[i].on_pmu << i;
    return events;
}

static void add_group(struct core_plan *plan, uint32_t events)
{
    uint32_t on_pmu = events & pmu_events_of(plan);
    struct counter_group *group = &plan->groups[plan->group_count++];
    *group = (struct counter_group){.on_pmu = on_pmu != 0};
    const uint32_t ranks[] = {events & leaders_of(plan), on_pmu, events};
    for (size_t rank = 0; rank < COUNT_OF(ranks); rank++) {
        for (uint32_t left = ranks[rank] & events; left; left &= left - 1)
            group->members[group->size++] = (uint8_t)__builtin_ctz(left);
        events &= ~ranks[rank];
    }
}

static void explain_misfit(struct want *want, const struct core_plan *plan,
                           const struct packing_problem *problem, unsigned held)
{
    struct packing_problem empty = *problem;
    empty.resident_count = 0;
    snprintf(want->why_not, sizeof(want->why_not), "its events do not fit the %u general counters",
             plan->core.general_counters);
    if (held)
        text_append(want->why_not, sizeof(want->why_not), ", of which another program holds %u", held);
    else if (packing_fits(&empty, want->events))
        text_append(want->why_not, sizeof(want->why_not),
                    " beside the sampling event%s. --sample-event cpu-clock frees one%s",
                    plan->watchdog_counters ? " and the NMI watchdog" : "",
                    plan->watchdog_counters ? ", and the sysctl kernel.nmi_watchdog=0 another" : "");
}

/* What needs no PMU has groups of its own, which never have to take turns. They come first, and are no larger
 * than a metric, so that counting by cgroup has room for them. */
static void add_software_groups(struct core_plan *plan)
{
    uint32_t events = 0;
    for (struct want *want = plan->wants; want < plan->wants + plan->want_count; want++) {
        if (!want->events || want->events & pmu_events_of(plan))
            continue;
        if (__builtin_popcount(events | want->events) > FORMULA_OPERANDS_MAX) {
            add_group(plan, events);
            events = 0;
        }
        events |= want->events;
        want->group = (int8_t)plan->group_count;
    }
    if (events)
        add_group(plan, events);
}

void grouping_arrange(struct core_plan *plan, unsigned held)
{
    unsigned general = plan->core.general_counters - LESSER(held, plan->core.general_counters);
    struct packing_problem problem = {
        .available = ~GENERAL_COUNTERS | ((UINT32_C(1) << general) - 1),
        .leaders = leaders_of(plan),
        .want_count = plan->want_count,
    };
    for (size_t i = 0; i < plan->event_count; i++)
        problem.counters[i] = plan->events[i].counters;
    add_resident(&problem, plan->watchdog_counters);
    add_sample_group(&problem, plan);
    add_also_sampled(&problem, plan);
    plan->sample_metric.group = plan->sample_metric.operand_count ? 0 : -1;
    plan->arranged = true;

    for (size_t i = 0; i < plan->want_count; i++)
        problem.wants[i] = plan->wants[i].events & pmu_events_of(plan) ? plan->wants[i].events : 0;
    struct packing_solution solution;
    packing_solve(&problem, &solution);

    plan->group_count = 0;
    add_software_groups(plan);
    for (size_t i = 0; i < plan->want_count; i++) {
        if (!problem.wants[i])
            continue;
        plan->wants[i].group =
            (int8_t)(solution.group_of[i] < 0 ? -1 : (int)plan->group_count + solution.group_of[i]);
        if (solution.group_of[i] < 0)
            explain_misfit(&plan->wants[i], plan, &problem, held);
    }
    plan->pmu_group_count = solution.group_count;
    for (size_t i = 0; i < solution.group_count; i++)
        add_group(plan, solution.groups[i]);
}

bool grouping_log_left_out(const struct core_plan *plan)
{
    bool any = false;
    for (size_t i = 0; i <= plan->want_count; i++) {
        const struct want *want = i < plan->want_count ? &plan->wants[i] : &plan->sample_metric;
        if (!want->name[0] || want->group >= 0)
            continue;
        log_warning("%s is left out%s%s: %s", want->name, plan->core.pmu[0] ? " on " : "", plan->core.pmu,
                    want->why_not);
        any = true;
    }
    return any;
}
