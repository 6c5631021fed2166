/* The source of dropped packets: traced where the kernel allows it, and otherwise from its counters. */
#pragma once

#include "agent/sources/network/drop_trace.h"

struct packet_drops {
    struct scene *scene; /* NULL with --drops off */
    struct drop_tally tally;
    struct drop_trace trace;
    bool is_traced;
};

extern const struct source drop_source;
