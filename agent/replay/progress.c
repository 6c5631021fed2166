#include "agent/replay/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"

#define GAP_NS (100 * NS_PER_MS)
#define ERASE_REST "\033[K"

struct progress progress_start(void)
{
    return (struct progress){.due_ns = isatty(STDERR_FILENO) ? 0 : INT64_MAX};
}

void progress_show(struct progress *progress, const char *activity, uint64_t done_bytes, uint64_t total_bytes)
{
    if (progress->due_ns == INT64_MAX || monotonic_ns() < progress->due_ns)
        return;
    *progress = (struct progress){monotonic_ns() + GAP_NS, true};
    if (total_bytes)
        dprintf(STDERR_FILENO, "%s: %" PRIu64 "%% of %" PRIu64 "M" ERASE_REST "\r", activity,
                done_bytes * 100 / total_bytes, (total_bytes + MIB - 1) / MIB);
    else
        dprintf(STDERR_FILENO, "%s: %" PRIu64 "M" ERASE_REST "\r", activity, done_bytes / MIB);
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        dprintf(STDERR_FILENO, ERASE_REST);
    progress->shown = false;
}
