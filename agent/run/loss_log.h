/* Warns of new limitations, and at most once a minute of new losses. */
#pragma once

#include "agent/pipeline/aggregate/books.h"

struct loss_log {
    struct limitations logged;
    struct books warned; /* the totals at the last warning */
    int64_t warned_ns;
};

/* `rationed` says that the CPU limit is leaving out sideband records. */
void loss_log_update(struct loss_log *log, const struct books *books, bool rationed, int64_t now_ns);
