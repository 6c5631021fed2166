/* Lists of events and metrics, planned for imagined cores. The input's lines are the events, the metrics, the
 * event to sample on, and the models. */
#include "agent/counters/plan.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

static void take_line(char *field, size_t capacity, char **rest)
{
    text_copy(field, capacity, *rest ? strsep(rest, "\n") : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct counter_request request = {0};
    char *text = fuzz_text(bytes, size);
    char *rest = text;
    take_line(request.events, sizeof(request.events), &rest);
    take_line(request.metrics, sizeof(request.metrics), &rest);
    take_line(request.sample_event, sizeof(request.sample_event), &rest);
    take_line(request.models, sizeof(request.models), &rest);
    if (!request.models[0])
        text_copy(request.models, sizeof(request.models), "cortex-a53");
    free(text);

    struct counter_plan plan;
    struct error error = {0};
    FUZZ_REQUIRE(counter_plan_make(&plan, &request, &(struct cpus){{1}}, &error) == 0 || error.text[0]);
    counter_plan_free(&plan);
    return 0;
}
