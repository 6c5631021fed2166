/* The source of growth. It samples the page faults of followed threads, and tells at each seal which of those
 * pages they still hold. */
#pragma once

#include "agent/sources/focus/follower.h"
#include "agent/sources/focus/held_pages.h"
#include "agent/sources/focus/side_rings.h"

struct growth {
    struct side_rings rings; /* first */
    struct follower follower;
    struct perf_event_attr attr;
    struct perf_event_attr
        witness;           /* tells the address of every fault, and so when a page has had a later one */
    struct profile stacks; /* of the pages */
    struct held_pages pages;
    bool is_on;
    int64_t next_ns;
    /* The period follows the rate of faults. */
    uint8_t level;
    uint64_t faults;
    int64_t window_ns;
    uint8_t needed; /* the highest level since `calm_since_ns` */
    int64_t calm_since_ns;
    int64_t calm_ns; /* for how long they must be rare before it is shortened */
};

extern const struct source growth_source;

/* Follows these beside those of --growth. Call it right after a seal. */
void growth_order(struct growth *growth, const char *names);
