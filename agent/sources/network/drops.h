/* The source of dropped packets: traced where the kernel allows it, and otherwise from its counters. */
#pragma once

#include "agent/sources/network/drop_trace.h"

struct packet_drops {
    struct scene *scene; /* NULL with --drops off */
    struct drop_tally tally;
    struct drop_trace trace;
    bool is_traced;
};

/* A count that is cheap enough to read each second. It may fall. */
uint64_t drops_total(struct packet_drops *drops);

extern const struct source drop_source;
