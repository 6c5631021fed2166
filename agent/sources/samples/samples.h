/* The source of samples, and of the sideband that explains them: it owns the rings, and feeds the pipeline.
 */
#pragma once

#include "agent/sources/samples/unsampled.h"
#include "agent/sources/source.h"

struct samples {
    struct scene *scene;
    struct cpu_rings rings;
    struct sample_reads reads;
    uint32_t operands[SAMPLE_READS_MAX];
    struct event_count *counts; /* for each stream but the first */
    /* Takes the records of the audit rings, after the pipeline has. */
    void (*audit)(void *context, const struct record *record);
    void *audit_context;
    int64_t read_ns;
    int64_t counted_ns;
    uint32_t records;
    struct unsampled unsampled;
};

extern const struct source sample_source;

/* Settles how the box is to be sampled, and fails if it cannot be at all. */
int samples_probe(const struct settings *settings, const struct counter_plan *plan, struct perf_setup *setup,
                  struct limitations *limitations, struct error *error);

/* What the pipeline must have room for. */
struct aggregate_capacity samples_aggregate(const struct scene *scene, const struct allotment *allotment);

/* For the main event; 0 gives it its own again. */
void samples_set_frequency(struct samples *samples, uint32_t frequency);

/* Logs the line that says that the agent is ready. */
void samples_announce(const struct samples *samples);
