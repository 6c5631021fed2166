#include "agent/sampler/probe.h"

#include <errno.h>

#include "agent/attribute/attributor.h"
#include "agent/confine/filter.h"
#include "agent/sampler/bpf_watch.h"
#include "agent/sampler/sample_group.h"

int probe_box(const struct settings *settings, const struct counter_plan *plan, struct perf_setup *setup,
              struct limitations *limitations, struct error *error)
{
    attributor_probe(limitations);
    bpf_watch_probe(limitations);
    limitations_add(limitations, LACKS_IDENTITY,
                    !settings->device_given && !settings->identity.serial && !settings->identity.network);
    limitations_add(limitations, LACKS_SECCOMP, !filter_available());
    int result = -ENODEV;
    for (size_t i = 0; i < plan->core_count && result == -ENODEV; i++)
        result = perf_setup_probe(setup, settings->frequency, (unsigned)plan->cores[i].core.probe_cpu,
                                  limitations, error);
    if (result == -ENODEV)
        return error_set(error, ENODEV, "none of the CPUs to sample is online. Name others with --cpus");
    limitations_add(limitations, LACKS_PMU,
                    !settings->counters.sample_event[0] && !plan->cores[0].sample_event.on_pmu);
    setup->group_count = 0;
    for (size_t i = 0; result == 0 && i < plan->core_count; i++)
        if (plan->cores[i].samples)
            sample_group_describe(&setup->groups[setup->group_count++], settings, plan, &plan->cores[i]);
    return result;
}
