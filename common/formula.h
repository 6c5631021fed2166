/* Works out a metric from its counts. A formula has numbers, + - * / and brackets, `$N` for its N-th count,
 * and `cpu_seconds` for the time that they were counted over, summed over CPUs. */
#pragma once

#include "common/base.h"

enum {
    FORMULA_BYTES = 256,
    FORMULA_OPERANDS_MAX = 12,
};

struct formula_inputs {
    double counts[FORMULA_OPERANDS_MAX];
    size_t count;
    double seconds;
};

/* False if the formula is malformed. A division by zero gives a value that is not finite. */
bool formula_evaluate(const char *formula, const struct formula_inputs *inputs, double *value);

/* Whether a finite value can be true. Counters that are read one after the other may stray a little past the
 * range; equal bounds mean that there is none. */
bool formula_plausible(double value, double least, double most);
