/* Fills the caches of tasks from /proc, which tells of the present, for a sample from the past.
 *
 * The unread records say what has changed in between. If some of those have been lost, only what an earlier
 * reading agrees with is believed. A process decides how long its list in /proc is, so that has an allowance.
 */
#pragma once

#include "agent/files/files.h"
#include "agent/pipeline/attribute/tasks.h"

/* Tells what the unread records hold. */
struct look_ahead {
    /* For a thread, as a set of enum task_fate. */
    unsigned (*fates)(void *context, uint32_t pid, uint32_t tid);
    /* Visits each range that a process maps. */
    void (*remaps)(void *context, uint32_t pid, range_visitor *visit, void *visitor_context);
    void *context;
};

struct proc_reader {
    struct tasks *tasks;
    struct files *files;
    struct look_ahead look_ahead;
    struct allowance lines; /* of /proc/PID/maps */
    uint32_t novel_round;   /* the last that had to read a task, or to open a file */
};

void proc_reading_thread(struct proc_reader *reader, struct thread *thread, uint32_t pid);

/* It does nothing if the entry is current. */
void proc_reading_process(struct proc_reader *reader, struct process *process, uint32_t tid);

/* For a partial list: adds what is at the address, or a hole if that is no code. False if it could not. */
bool proc_reading_fetch(struct proc_reader *reader, struct process *process, uint32_t tid, uint64_t address);

/* Starts afresh, and reads running processes until the caches are half full, so that those which end soon are
 * still known. */
void proc_reading_preload(struct proc_reader *reader);

static inline unsigned proc_reader_fates(const struct proc_reader *reader, uint32_t pid, uint32_t tid)
{
    return reader->look_ahead.fates(reader->look_ahead.context, pid, tid);
}
