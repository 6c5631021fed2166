#include "agent/sources/counters/packing.h"

#include <string.h>

enum {
    STEPS_MAX = 50000 /* some tens of milliseconds */
};

struct matching {
    uint32_t needs[PACKING_EVENTS_MAX + PACKING_RESIDENTS_MAX];
    int8_t holders[32];
    uint32_t taken;
    uint32_t visited;
};

/* Finds a counter for one event, moving others to their second choices if need be. */
static bool seat(struct matching *matching, size_t event)
{
    for (uint32_t open; (open = matching->needs[event] & ~matching->visited);) {
        int counter = __builtin_ctz(open & ~matching->taken ? open & ~matching->taken : open);
        matching->visited |= UINT32_C(1) << counter;
        if (!(matching->taken >> counter & 1) || seat(matching, (size_t)matching->holders[counter])) {
            matching->taken |= UINT32_C(1) << counter;
            matching->holders[counter] = (int8_t)event;
            return true;
        }
    }
    return false;
}

static bool add(struct matching *matching, size_t *count, uint32_t needs)
{
    matching->needs[*count] = needs;
    matching->visited = 0;
    return seat(matching, (*count)++);
}

bool packing_fits(const struct packing_problem *problem, uint32_t events)
{
    if (__builtin_popcount(events & problem->leaders) > 1)
        return false;
    struct matching matching = {0};
    size_t count = 0;
    for (size_t i = 0; i < problem->resident_count; i++)
        if (!add(&matching, &count, problem->residents[i] & problem->available))
            return false;
    for (; events; events &= events - 1) {
        uint32_t needs = problem->counters[__builtin_ctz(events)];
        if (needs && !add(&matching, &count, needs & problem->available))
            return false;
    }
    return true;
}

struct search {
    const struct packing_problem *problem;
    struct packing_solution *best;
    struct packing_solution current;
    size_t order[PACKING_WANTS_MAX];
    size_t count;
    unsigned steps;
    bool found;
};

static void place(struct search *search, size_t position);

static void try_group(struct search *search, size_t position, size_t group)
{
    struct packing_solution *current = &search->current;
    size_t want = search->order[position];
    uint32_t before = current->groups[group];
    current->groups[group] |= search->problem->wants[want];
    current->group_of[want] = (int8_t)group;
    if (current->groups[group] == before || packing_fits(search->problem, current->groups[group]))
        place(search, position + 1);
    current->groups[group] = before;
}

/* Tries each group for each want in turn, and leaves a branch that cannot beat the best. */
static void place(struct search *search, size_t position)
{
    struct packing_solution *current = &search->current;
    if (search->found && (current->group_count >= search->best->group_count || ++search->steps > STEPS_MAX))
        return;
    if (position == search->count) {
        *search->best = *current;
        search->found = true;
        return;
    }
    uint32_t events = search->problem->wants[search->order[position]];
    for (size_t group = 0; group < current->group_count; group++) {
        if ((current->groups[group] & events) == events) { /* it costs nothing there */
            try_group(search, position, group);
            return;
        }
    }
    for (size_t group = 0; group < current->group_count; group++)
        try_group(search, position, group);
    try_group(search, position, current->group_count++);
    current->group_count--;
}

void packing_solve(const struct packing_problem *problem, struct packing_solution *solution)
{
    struct search search = {.problem = problem, .best = solution};
    memset(search.current.group_of, -1, sizeof(search.current.group_of));
    /* Large wants first: the first answer is then good, and cuts off most of the rest. */
    for (int size = PACKING_EVENTS_MAX; size > 0; size--)
        for (size_t i = 0; i < problem->want_count; i++)
            if (__builtin_popcount(problem->wants[i]) == size && packing_fits(problem, problem->wants[i]))
                search.order[search.count++] = i;
    place(&search, 0);
}
