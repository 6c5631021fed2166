/* A list of events and metrics, each resolved for two imagined cores. */
#include <errno.h>

#include "agent/sources/counters/metric.h"
#include "tests/fuzz/fuzz.h"

static void resolve(const char *name, const struct core *core, const struct catalogue *catalogue)
{
    struct event event;
    struct metric metric;
    struct error error = {0};
    int result = event_resolve(&event, name, core, catalogue, &error);
    FUZZ_REQUIRE(result == 0 ? strcmp(event.name, name) == 0
                             : error.text[0] && (result == -EINVAL || result == -ENOENT));
    if (catalogue_find(catalogue, core->model, ENTRY_METRIC, name) && !metric_members(name, core, catalogue))
        metric_resolve(&metric, name, core, catalogue, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct catalogue catalogue;
    static struct core cores[CORES_MAX];
    struct error error;
    if (!catalogue.count)
        FUZZ_REQUIRE(catalogue_load(&catalogue, "", &error) == 0 &&
                     cores_imagine(cores, &catalogue, "cortex-a53,icelake", &error) == 2);
    char *text = fuzz_text(bytes, size);
    char *rest = text;
    const char *name;
    for (int count = 0; count < 3 && (name = event_list_next(&rest)); count++)
        resolve(name, &cores[size % 2], &catalogue);
    free(text);
    return 0;
}
