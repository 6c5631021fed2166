/* When the uplink may be used next, and when its failures amount to an outage. Times are monotonic. */
#pragma once

#include "common/base.h"

struct pace {
    int64_t retry_ns;
    int64_t backoff_ns;
    int64_t asked_ns;  /* the end of a Retry-After */
    int64_t paid_ns;   /* by when the rate cap has covered the bytes so far */
    int64_t outage_ns; /* from when the uplink counts as down; 0 while it works */
    bool hurried;
};

/* `shed` says that the collector is there, and has asked for less. */
void pace_fail(struct pace *pace, int64_t now_ns, uint32_t retry_after_s, bool shed);
void pace_succeed(struct pace *pace);

/* Enters the bytes of an attempt. A rate of 0 is no cap. */
void pace_charge(struct pace *pace, int64_t began_ns, uint64_t bytes, uint64_t bytes_per_s);

/* The run is ending, so back-off is short from now on. */
void pace_hurry(struct pace *pace);

/* The settings have changed, so what was learnt no longer holds. */
void pace_forgive(struct pace *pace);

int64_t pace_next_ns(const struct pace *pace);
bool pace_is_down(const struct pace *pace, int64_t now_ns);
