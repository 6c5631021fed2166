/* One line that is written over and over, if standard error is a terminal. */
#pragma once

#include "common/base.h"

struct progress {
    int64_t due_ns; /* INT64_MAX without a terminal */
    bool shown;
};

struct progress progress_start(void);

/* The total is 0 if it is not known. The cursor is left at the line's start, so a line of the log
 * covers it. */
void progress_show(struct progress *progress, const char *activity, uint64_t done_bytes,
                   uint64_t total_bytes);
void progress_clear(struct progress *progress);
