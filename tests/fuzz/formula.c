/* Formulas, which the collector takes from boxes and the agent from metric files. */
#include "common/formula.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *formula = fuzz_text(bytes, size);
    struct formula_inputs counted = {.counts = {1, 0, 1e18, 3}, .count = 4, .seconds = 10};
    struct formula_inputs zeros = {.count = 4};
    double value;
    /* The agent checks a formula before it has any count. */
    FUZZ_REQUIRE(formula_evaluate(formula, &counted, &value) == formula_evaluate(formula, &zeros, &value));
    free(formula);
    return 0;
}
