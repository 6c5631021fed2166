/* A metric file, and the plan for its model `mine`, its metric `m` and its event `e`. */
#include "agent/sources/counters/counter_plan.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct counter_request request = {.events = "e", .metrics = "m", .models = "mine"};
    text_copy(request.metric_file, sizeof(request.metric_file), fuzz_file(bytes, size));
    struct counter_plan plan;
    struct error error = {0};
    FUZZ_REQUIRE(counter_plan_make(&plan, &request, &(struct cpus){{1}}, &error) == 0 || error.text[0]);
    counter_plan_free(&plan);
    return 0;
}
