/* Puts events in groups, as the kernel's scheduler will have to place them. It knows nothing of names or of
 * the kernel: events are numbers, and sets of events or counters are bits.
 *
 * A group is on the PMU whole or not at all, so what is wanted together must share a group, and each group
 * must fit beside the events that are always there. With N groups each runs 1/N of the time, so the fewest
 * are best. */
#pragma once

#include "common/base.h"

enum {
    PLANNER_EVENTS_MAX = 32,
    PLANNER_WANTS_MAX = 24,
    PLANNER_RESIDENTS_MAX = 16,
};

struct planner_problem {
    uint32_t available;                    /* counters */
    uint32_t counters[PLANNER_EVENTS_MAX]; /* for each event, any one of which it needs; 0 if it needs none */
    uint32_t leaders;                      /* events that must lead a group, and so cannot share one */
    /* The counters of each event that is always on the PMU: the sampling event, the NMI watchdog. */
    uint32_t residents[PLANNER_RESIDENTS_MAX];
    size_t resident_count;
    uint32_t wants[PLANNER_WANTS_MAX]; /* sets of events; an empty one is ignored */
    size_t want_count;
};

struct planner_solution {
    uint32_t groups[PLANNER_WANTS_MAX];
    size_t group_count;
    int8_t group_of[PLANNER_WANTS_MAX]; /* -1 for a want that is empty or fits no group */
};

bool planner_fits(const struct planner_problem *problem, uint32_t events);

/* Exact, unless the search is cut off at a limit that only very large problems reach. */
void planner_solve(const struct planner_problem *problem, struct planner_solution *solution);
