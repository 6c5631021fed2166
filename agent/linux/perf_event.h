/* Opens the two perf events that each CPU gets, and finds by trying which of their features this kernel has.
 *
 * Samples and sideband have a ring each. The kernel counts a ring's lost records without saying what they
 * were, so only this way is the number of lost samples exact. */
#pragma once

#include <linux/perf_event.h>

#include "agent/linux/limitations.h"
#include "common/error.h"

enum sample_event {
    SAMPLE_ON_BEST,
    SAMPLE_ON_CYCLES,
    SAMPLE_ON_CPU_CLOCK,
};

struct perf_setup {
    struct perf_event_attr samples;
    struct perf_event_attr sideband;
    const char *event_name;
};

/* Settles the attributes by opening events on one CPU. An error names the permission or option that is
 * needed. */
int perf_setup_probe(struct perf_setup *setup, enum sample_event event, unsigned frequency, unsigned cpu,
                     struct limitations *limitations, struct error *error);

/* For every task on one CPU. Returns a descriptor or a negative errno. */
int perf_open(const struct perf_event_attr *attr, unsigned cpu);

/* Puts a failure of perf_open in words, and returns it. */
int perf_explain(int result, const char *event_name, unsigned cpu, struct error *error);
