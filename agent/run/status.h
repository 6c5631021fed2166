/* How the running agent tells of its own health to `perfmote status`. */
#pragma once

#include "agent/run/delivery.h"
#include "agent/run/state_dir.h"

enum {
    STATUS_BYTES = 4096 /* of each form */
};

/* Of samples. The next three add up to the first. */
struct status_totals {
    uint64_t seen;
    uint64_t delivered;
    uint64_t dropped;
    uint64_t pending;
    uint64_t spooled; /* of those pending */
};

struct status_totals status_totals(struct delivery *delivery);

/* Gives whoever has connected one line of JSON and then the same as text, and hangs up. */
void status_answer(struct delivery *delivery, const struct state_dir *state);
