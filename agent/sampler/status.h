/* How the running agent tells of its own health: in the log, and to `perfmote status`. */
#pragma once

#include "agent/sampler/sampler.h"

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

struct status_totals status_totals(struct sampler *sampler);
void status_measure_memory(struct sampler *sampler);

/* Warns of new limitations, and at most once a minute of new losses. */
void status_log_losses(struct sampler *sampler, int64_t now_ns);

/* Gives whoever has connected one line of JSON and then the same as text, and hangs up. */
void status_answer(struct sampler *sampler);
