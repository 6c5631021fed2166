/* The source of incidents: seconds that stand out against the box's own recent history. It has their samples
 * sealed apart. */
#pragma once

#include "agent/sources/source.h"

enum {
    INCIDENT_CAUSES = 3
};

struct incidents {
    struct scene *scene;
    int64_t second_ns; /* the end of the last that was judged */
    uint32_t seconds;
    float *usual_cpus; /* percentages */
    struct incident_meter {
        uint64_t total;
        float usual;
        uint8_t grade;
        bool is_spent; /* it has been high since an incident */
    } meters[INCIDENT_CAUSES];
    int64_t credit_ns;
    int64_t start_ns; /* 0 unless one is going on */
    WireIncidentEvent event;
};

extern const struct source incident_source;
