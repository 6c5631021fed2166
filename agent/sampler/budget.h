/* Divides --memory among everything that the agent uses. */
#pragma once

#include "agent/counters/program_counting.h"
#include "agent/linux/cpu_rings.h"
#include "agent/sampler/pipeline.h"
#include "agent/sampler/stack_copies.h"

enum budget_part {
    BUDGET_CODE,
    BUDGET_PROCESSES,
    BUDGET_LIBRARIES,
    BUDGET_RINGS,
    BUDGET_ATTRIBUTION,
    BUDGET_UNWINDING,
    BUDGET_AGGREGATION,
    BUDGET_ENCODING,
    BUDGET_SYMBOLS,
    BUDGET_COUNTERS,
    BUDGET_BPF,
    BUDGET_SCRATCH,
    BUDGET_SOCKET,
    BUDGET_QUEUE,
    BUDGET_UNUSED,
    BUDGET_PARTS,
};

extern const char *const budget_part_names[BUDGET_PARTS];

struct budget {
    struct counter_plan *counters;
    size_t parts[BUDGET_PARTS]; /* they add up to --memory */
    size_t least_bytes;         /* the smallest --memory that these settings allow */
    unsigned unused_code;       /* a set of enum code_part */
    struct pipeline_capacity pipeline;
    struct stack_copies copies;
    size_t sample_ring_least;
    bool cramped; /* the least budget has fewer processes and files, and no room for JITs' names */
    struct ring_sizes rings;
    struct {
        uint32_t programs; /* that are loaded at one time */
        struct program_capacity counted;
    } bpf;
    size_t sampler_arena_bytes;
    size_t queue_bytes;
};

/* Fails, naming the least that works, if the budget is too small. One that is too small only for copies of
 * the stack does without them. */
int budget_plan(struct budget *budget, const struct settings *settings, struct counter_plan *counters,
                struct error *error);

/* Enters the parts that do not depend on sampling, for the batch and the queue that the budget has. Returns
 * their sum. */
size_t budget_plan_overhead(struct budget *budget, const struct settings *settings);
