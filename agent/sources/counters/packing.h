/* Puts events in groups, as the kernel's scheduler will have to place them. It knows nothing of names or of
 * the kernel: events are numbers, and sets of events or counters are bits.
 *
 * A group is on the PMU whole or not at all, so what is wanted together must share a group, and each group
 * must fit beside the events that are always there. With N groups each runs 1/N of the time, so the fewest
 * are best. */
#pragma once

#include "common/base.h"

enum {
    PACKING_EVENTS_MAX = 32,
    PACKING_WANTS_MAX = 24,
    PACKING_RESIDENTS_MAX = 20,
};

struct packing_problem {
    uint32_t available;                    /* counters */
    uint32_t counters[PACKING_EVENTS_MAX]; /* for each event, any one of which it needs; 0 if it needs none */
    uint32_t leaders;                      /* events that must lead a group, and so cannot share one */
    /* The counters of each event that is always on the PMU: the sampling event, the NMI watchdog. */
    uint32_t residents[PACKING_RESIDENTS_MAX];
    size_t resident_count;
    uint32_t wants[PACKING_WANTS_MAX]; /* sets of events; an empty one is ignored */
    size_t want_count;
};

struct packing_solution {
    uint32_t groups[PACKING_WANTS_MAX];
    size_t group_count;
    int8_t group_of[PACKING_WANTS_MAX]; /* -1 for a want that is empty or fits no group */
};

bool packing_fits(const struct packing_problem *problem, uint32_t events);

/* Exact, unless the search is cut off at a limit that only very large problems reach. */
void packing_solve(const struct packing_problem *problem, struct packing_solution *solution);
