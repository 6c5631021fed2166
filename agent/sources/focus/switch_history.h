/* A thread's last few switches, which the kernel keeps in a ring that it writes backwards and overwrites.
 * Nothing reads it but now and then, so it costs the same at any rate of switches. */
#pragma once

#include "agent/linux/ring.h"

struct past_switch {
    uint64_t time_ns;
    bool is_out;
    bool was_preempted;    /* kernels before 4.17 do not say */
    bool is_last;          /* the thread has not been switched since */
    const uint8_t *sample; /* of a switch out, in the scratch space; or NULL */
    size_t sample_bytes;
};

/* Finds the last switch before a time. If the ring does not reach back so far, `dice` picks another time from
 * what it has. False if that is nothing. The scratch space is as large as the ring. */
bool switch_history_find(const struct ring *ring, uint8_t *scratch, uint64_t time_ns, uint32_t dice,
                         struct past_switch *found);
