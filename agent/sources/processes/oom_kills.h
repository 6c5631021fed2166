/* Turns the OOM killer's reports into events. */
#pragma once

#include "agent/linux/oom_log.h"
#include "agent/sources/processes/process_table.h"
#include "agent/sources/source.h"

struct oom_kills {
    int fd;
    long counted; /* by the kernel, at the last reading; -1 if it does not count them */
    long unnamed; /* of those, less the ones that the log has told of */
    int64_t read_ns;
    struct oom_report *report;
};

int oom_kills_open_log(void);

/* After a run that was killed, it reports the last hour's. */
void oom_kills_start(struct oom_kills *kills, struct scene *scene);

/* Call it before a scan, while the table is as it was before any kill. */
void oom_kills_read(struct oom_kills *kills, struct scene *scene, struct process_table *table);
