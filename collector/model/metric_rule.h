/* A metric's definition, copied out of a batch so that it outlives it, and the one place that works
 * it out. */
#pragma once

#include "collector/base/dictionary.h"
#include "common/formula.h"
#include "common/wire.h"

/* Text is a number in a dictionary of texts. It has no padding, so it can be a key. */
struct metric_rule {
    double least;
    double most;
    uint32_t name;
    uint32_t formula;
    uint32_t events[FORMULA_OPERANDS_MAX];
    uint64_t event_count;
};

enum metric_verdict {
    METRIC_GOOD,
    METRIC_UNDEFINED, /* it divides by a count of zero */
    METRIC_IMPLAUSIBLE,
};

uint32_t texts_add(struct dictionary *texts, WireBytes text);

/* `names` are those that the metric's operands index. */
struct metric_rule metric_rule_read(const WireMetric *metric, const WireBytes *names,
                                    struct dictionary *texts);

enum metric_verdict metric_rule_apply(const struct metric_rule *rule, const struct dictionary *texts,
                                      const double *counts, double seconds, double *value);
