/* Turns a metric's name into a formula over one core's events. */
#pragma once

#include "agent/sources/counters/event.h"
#include "common/formula.h"

struct metric {
    char formula[FORMULA_BYTES];
    struct event operands[FORMULA_OPERANDS_MAX];
    size_t operand_count;
    double least;
    double most;
};

/* If the name stands for a list of metrics, such as topdown, that list; otherwise NULL. */
const char *metric_members(const char *name, const struct core *core, const struct catalogue *catalogue);

/* Fails as event_resolve does. */
int metric_resolve(struct metric *metric, const char *name, const struct core *core,
                   const struct catalogue *catalogue, struct error *error);
