/* An event as a core's table or a metric file defines it: a code in hex, and then its constraints. */
#pragma once

#include "common/error.h"

enum {
    GENERAL_COUNTERS_MAX = 24,
    FIXED_COUNTERS_MAX = 8,
    EVENT_LEADER_BYTES = 24,
};

/* In a set of counters, the general ones are the low bits. */
#define GENERAL_COUNTERS ((UINT32_C(1) << GENERAL_COUNTERS_MAX) - 1)
#define FIXED_COUNTER(number) (UINT32_C(1) << (GENERAL_COUNTERS_MAX + (number)))

struct event_entry {
    uint64_t code;
    uint32_t counters; /* any one of which it needs; 0 if it needs none */
    bool samples;
    bool listed; /* the kernel would list it if it were there */
    bool is_raw; /* its code stands in for that of the generic event of its name */
    char leader[EVENT_LEADER_BYTES];
};

int event_entry_parse(struct event_entry *entry, const char *text, struct error *error);
