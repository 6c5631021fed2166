/* The source of waits. At random instants it looks at what each followed thread was doing, and gives one that
 * was off the CPU the time since the instant before. */
#pragma once

#include "agent/sources/focus/follower.h"

struct waits {
    struct follower follower; /* first */
    struct perf_event_attr attr;
    size_t ring_bytes;
    uint32_t rings; /* that are open. Where there are more threads, they take turns at having one */
    uint32_t rings_max;
    uint8_t *scratch;
    uint16_t stream;
    uint32_t dice;
    uint32_t turn; /* of the threads whose state is read again */
    int64_t polled_ns;
    int64_t next_ns; /* 0 while no name is followed */
};

extern const struct source wait_source;

/* Follows these beside those of --waits. Call it right after a seal. */
void waits_order(struct waits *waits, const char *names);
