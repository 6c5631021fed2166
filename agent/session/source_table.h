/* Every source. To add a measurement, give its state a place here and its source a row in the table. */
#pragma once

#include "agent/sources/bpf/bpf_watch.h"
#include "agent/sources/counters/counters.h"
#include "agent/sources/samples/samples.h"

struct source_states {
    struct counters counters;
    struct samples samples;
    struct bpf_watch bpf;
};

struct source_row {
    const struct source *source;
    size_t offset; /* of its state */
};

/* A source may build on those before it. */
static const struct source_row source_table[] = {
    {&counter_source, offsetof(struct source_states, counters)},
    {&sample_source, offsetof(struct source_states, samples)},
    {&bpf_source, offsetof(struct source_states, bpf)},
};

/* Over the sources that have that function. */
#define FOR_EACH_SOURCE(row, function)                                                                       \
    for (const struct source_row *(row) = source_table; (row) < source_table + COUNT_OF(source_table);       \
         (row)++)                                                                                            \
        if ((row)->source->function)

#define SOURCE_CALL(states, row, function, ...)                                                              \
    (row)->source->function((uint8_t *)(states) + (row)->offset, ##__VA_ARGS__)
