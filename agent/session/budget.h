/* Divides --memory among everything that the agent uses. */
#pragma once

#include "agent/files/files.h"
#include "agent/sources/allotment.h"
#include "agent/sources/counters/counter_plan.h"

extern const char *const budget_part_names[BUDGET_PARTS];

struct budget {
    struct counter_plan *counters;
    struct allotment allotment; /* its parts add up to --memory */
    size_t least_bytes;         /* the smallest --memory that these settings allow */
    unsigned unused_code;       /* a set of enum code_part */
    struct files_capacity files;
    uint32_t tables_remembered; /* as written to --output */
    size_t batch_bytes;
    size_t queue_bytes;
    size_t summary_bytes; /* for the view that a command's run ends with, or 0 */
    size_t shared_bytes;
    size_t arena_bytes; /* with the sink's */
};

/* Fails, naming the least that works, if the budget is too small. One that is too small only for copies of
 * the stack does without them. */
int budget_plan(struct budget *budget, const struct settings *settings, struct counter_plan *counters,
                struct error *error);

/* Enters the parts that do not depend on sampling, for the batch and the queue that the budget has. Returns
 * their sum. */
size_t budget_plan_overhead(struct budget *budget, const struct settings *settings);

/* The largest scale, from 1 up to `most`, whose total fits. `total_at` is last called with that one. */
uint32_t budget_find_scale(size_t (*total_at)(void *context, uint32_t scale), void *context, uint32_t most,
                           size_t bytes);
