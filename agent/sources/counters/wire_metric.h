/* A metric as the wire describes it, for counter groups and for profiles. */
#pragma once

#include "agent/sources/counters/counter_plan.h"
#include "common/wire.h"

static inline WireMetric wire_metric(const struct want *want, uint32_t *operands)
{
    WireMetric metric = WIRE_INIT(METRIC);
    metric.name = wire_text(want->name);
    metric.formula = wire_text(want->formula);
    metric.n_operands = want->operand_count;
    metric.operands = operands;
    metric.least = want->least;
    metric.most = want->most;
    return metric;
}
