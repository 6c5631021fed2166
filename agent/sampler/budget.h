/* Divides --memory among everything that the agent uses. */
#pragma once

#include "agent/linux/cpu_rings.h"
#include "agent/sampler/pipeline.h"
#include "agent/sampler/settings.h"

enum budget_part {
    BUDGET_CODE,
    BUDGET_PROCESSES,
    BUDGET_LIBRARIES,
    BUDGET_RINGS,
    BUDGET_ATTRIBUTION,
    BUDGET_AGGREGATION,
    BUDGET_ENCODING,
    BUDGET_SYMBOLS,
    BUDGET_COUNTERS,
    BUDGET_BPF,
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
    struct pipeline_capacity pipeline;
    struct ring_sizes rings;
    size_t sampler_arena_bytes;
    size_t queue_bytes;
};

/* Fails, naming the least that works, if the budget is too small. */
int budget_plan(struct budget *budget, const struct settings *settings, struct counter_plan *counters,
                struct error *error);
