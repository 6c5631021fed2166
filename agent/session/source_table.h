/* Every source. To add a measurement, give its state a place here and its source a row in the table. */
#pragma once

#include "agent/linux/code_parts.h"
#include "agent/sources/bpf/bpf_watch.h"
#include "agent/sources/counters/counters.h"
#include "agent/sources/focus/growth.h"
#include "agent/sources/focus/ordered_event.h"
#include "agent/sources/focus/waits.h"
#include "agent/sources/network/drops.h"
#include "agent/sources/network/packets.h"
#include "agent/sources/orders/orders.h"
#include "agent/sources/processes/processes.h"
#include "agent/sources/samples/samples.h"
#include "agent/sources/vitals/cpu_load.h"
#include "agent/sources/vitals/incidents.h"
#include "agent/sources/vitals/vitals.h"

/* Beside the parts of the code: a source that has nothing to say of one command. */
#define SOURCE_OF_BOX (1U << 16)

struct source_states {
    struct counters counters;
    struct samples samples;
    struct bpf_watch bpf;
    struct cpu_load load;
    struct vitals vitals;
    struct packets packets;
    struct packet_drops drops;
    struct processes processes;
    struct incidents incidents;
    struct waits waits;
    struct growth growth;
    struct ordered_event ordered;
    struct orders orders;
    unsigned left_out; /* a set of enum code_part */
};

struct source_row {
    const struct source *source;
    size_t offset; /* of its state */
    unsigned part; /* the code_part that it is left out with, or 0 */
};

/* A source may build on those before it. */
static const struct source_row source_table[] = {
    {&counter_source, offsetof(struct source_states, counters), 0},
    {&sample_source, offsetof(struct source_states, samples), 0},
    {&bpf_source, offsetof(struct source_states, bpf), SOURCE_OF_BOX},
    {&cpu_load_source, offsetof(struct source_states, load), SOURCE_OF_BOX},
    {&vitals_source, offsetof(struct source_states, vitals), CODE_APPLIANCE},
    {&packet_source, offsetof(struct source_states, packets), CODE_APPLIANCE},
    {&drop_source, offsetof(struct source_states, drops), CODE_APPLIANCE},
    {&process_source, offsetof(struct source_states, processes), CODE_APPLIANCE},
    {&incident_source, offsetof(struct source_states, incidents), CODE_APPLIANCE},
    {&wait_source, offsetof(struct source_states, waits), CODE_FOCUS},
    {&growth_source, offsetof(struct source_states, growth), CODE_FOCUS},
    {&ordered_event_source, offsetof(struct source_states, ordered), CODE_FOCUS},
    {&order_source, offsetof(struct source_states, orders), 0},
};

/* Over the sources that the run has, and that have that function. */
#define FOR_EACH_SOURCE(states, row, function)                                                               \
    for (const struct source_row *(row) = source_table; (row) < source_table + COUNT_OF(source_table);       \
         (row)++)                                                                                            \
        if (!((states)->left_out & (row)->part) && (row)->source->function)

#define SOURCE_CALL(states, row, function, ...)                                                              \
    (row)->source->function((uint8_t *)(states) + (row)->offset, ##__VA_ARGS__)
