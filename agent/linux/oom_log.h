/* Finds the OOM killer's reports in the kernel's log. */
#pragma once

#include "agent/linux/perf_record.h"

enum {
    OOM_LARGEST = 5
};

struct sized_process {
    uint32_t pid;
    uint32_t rss_kb;
    char name[PROCESS_NAME_BYTES];
};

struct oom_kill {
    uint64_t sequence; /* of its line, from 1 */
    int64_t time_ns;   /* by the log's clock, which may have drifted from the monotonic one */
    struct sized_process victim;
    char cgroup[256];
    struct sized_process
        largest[OOM_LARGEST]; /* from the kernel's own table, if it printed one. A pid of 0 ends them */
};

/* Zero-initialised, it is ready for the lines of a report. */
struct oom_report {
    struct oom_kill kill;
    bool is_whole;
};

/* Takes one record of /dev/kmsg. True if it ends a report. */
bool oom_report_take(struct oom_report *report, char *record);

/* Puts a process in its place among the largest, if it has one. */
void oom_rank(struct sized_process largest[OOM_LARGEST], uint32_t pid, uint32_t rss_kb, const char *name);
