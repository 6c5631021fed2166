#include "agent/sampler/probe.h"

#include <errno.h>

#include "agent/attribute/attributor.h"

int probe_box(const struct settings *settings, struct perf_setup *setup, struct limitations *limitations,
              struct error *error)
{
    attributor_probe(limitations);
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (!cpus_has(&settings->sampled, cpu))
            continue;
        int result =
            perf_setup_probe(setup, settings->sample_event, settings->frequency, cpu, limitations, error);
        if (result != -ENODEV)
            return result;
    }
    return error_set(error, ENODEV, "none of the CPUs to sample is online. Name others with --cpus");
}
