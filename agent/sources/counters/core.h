/* A kind of core, with its PMU. A big.LITTLE or hybrid box has several; a box without a PMU has one that
 * cannot count in hardware. */
#pragma once

#include "agent/linux/cpus.h"
#include "agent/sources/counters/catalogue.h"
#include "agent/sources/counters/event_entry.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

enum {
    CORES_MAX = 4
};

struct core {
    char pmu[40];   /* its name in sysfs, or "" if there is none */
    char model[40]; /* in the catalogue */
    uint32_t type;  /* for perf_event_attr */
    struct cpus cpus;
    int probe_cpu; /* one that is online; -1 for a core that is only imagined */
    unsigned general_counters;
};

/* The cores that the chosen CPUs are of, each with only those CPUs. Returns how many. */
size_t cores_find(struct core cores[CORES_MAX], const struct catalogue *catalogue, const struct cpus *chosen);

/* From a list of models, to plan for another box. Returns how many, or a negative errno. */
int cores_imagine(struct core cores[CORES_MAX], const struct catalogue *catalogue, const char *models,
                  struct error *error);

static inline bool core_is_real(const struct core *core)
{
    return core->probe_cpu >= 0;
}
