/* What a command has cost beyond its samples. Each of its processes starts a period of its own, so one that
 * ends sooner has no sample. The main event's count has them all. */
#pragma once

#include "agent/sources/samples/cpu_rings.h"

struct unsampled {
    uint64_t sampled_weight; /* with that of lost samples, and what has been taken */
    uint64_t last_period;
    uint64_t exits; /* since the last that was taken, or lost records that may have been */
    int64_t started_ns;
};

void unsampled_start(struct unsampled *unsampled, struct cpu_rings *rings);

/* For each record of sideband or of the main event. */
static inline void unsampled_note(struct unsampled *unsampled, const struct record *record)
{
    if (record->kind == RECORD_SAMPLE)
        unsampled->sampled_weight += unsampled->last_period = record->sample.period;
    else if (record->sideband)
        unsampled->exits += record->kind == RECORD_LOST ? record->lost : record->kind == RECORD_EXIT;
    else if (record->kind == RECORD_LOST)
        unsampled->sampled_weight += record->lost * unsampled->last_period;
}

/* The weight that is missing since the last that was taken, or 0 if it is slight. Call it right after
 * cpu_rings_count. `total_ns` is 0, or for the last call all the command's CPU time. That also has the
 * freeing of each process's memory, which comes after its events have ended. */
uint64_t unsampled_take(struct unsampled *unsampled, struct cpu_rings *rings, uint64_t total_ns);
