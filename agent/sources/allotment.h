/* One way to divide the memory: the scale that every capacity grows with, and what each part then takes. */
#pragma once

#include "common/arena.h"

enum budget_part {
    BUDGET_CODE,
    BUDGET_PROCESSES,
    BUDGET_LIBRARIES,
    BUDGET_RINGS,
    BUDGET_ATTRIBUTION,
    BUDGET_UNWINDING,
    BUDGET_FILES,
    BUDGET_AGGREGATION,
    BUDGET_ENCODING,
    BUDGET_SYMBOLS,
    BUDGET_COUNTERS,
    BUDGET_BPF,
    BUDGET_APPLIANCE,
    BUDGET_FOCUS,
    BUDGET_SCRATCH,
    BUDGET_SOCKET,
    BUDGET_QUEUE,
    BUDGET_UNUSED,
    BUDGET_PARTS,
};

struct stack_copies {
    uint32_t bytes; /* 0 for none */
    size_t ring_bytes;
    bool wakes_early; /* when the ring is a quarter full, not half */
};

struct allotment {
    uint32_t scale;
    bool cramped; /* the least budget has fewer processes, files and stacks, and no room for JITs' names */
    size_t sample_ring_least;
    bool appliance; /* there is room for packets, drops, processes and vitals */
    bool focus;     /* and for waits, growth and ordered events, as far as they are wanted */
    struct stack_copies copies;

    size_t parts[BUDGET_PARTS];
    size_t entered; /* of the arena, in the parts */
    /* For `plan`. A name that ends in _bytes is of a size. */
    struct {
        const char *name;
        uint64_t amount;
    } capacities[32];
    size_t capacity_count;
};

static inline bool allotment_is_least(const struct allotment *allotment)
{
    return allotment->cramped && allotment->scale == 1;
}

/* The same choices, with nothing entered. */
static inline struct allotment allotment_restart(const struct allotment *chosen)
{
    return (struct allotment){chosen->scale,     chosen->cramped, chosen->sample_ring_least,
                              chosen->appliance, chosen->focus,   .copies = chosen->copies};
}

/* Adds to a part what has been taken from the arena since the last call. */
static inline void allotment_enter(struct allotment *allotment, enum budget_part part,
                                   const struct arena *arena)
{
    allotment->parts[part] += arena->used - allotment->entered;
    allotment->entered = arena->used;
}

/* Returns the amount. */
static inline uint32_t allotment_note(struct allotment *allotment, const char *name, size_t amount)
{
    allotment->capacities[allotment->capacity_count].name = name;
    allotment->capacities[allotment->capacity_count++].amount = amount;
    return (uint32_t)amount;
}
