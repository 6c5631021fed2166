/* The source of a box's memory, pressure, conntrack fill, temperature and clock. What it lacks has no figure.
 */
#pragma once

#include "agent/sources/source.h"

enum {
    PRESSURES = 3,
    SENSORS_MAX = 16,
};

struct vitals {
    struct scene *scene;
    int64_t stalled_ms[PRESSURES]; /* at the last reading; -1 if there was none */
    /* A bit for each thermal zone that answered at the start, or else for each hardware monitor. */
    uint16_t sensors;
    bool has_zones;
    bool has_frequency;
};

extern const struct source vitals_source;
