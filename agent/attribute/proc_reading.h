/* Fills the caches of tasks from /proc, which tells of the present, for a sample from the past.
 *
 * The unread records say what has changed in between. If some of those have been lost, only what an earlier
 * reading agrees with is believed. A process decides how long its list in /proc is, so that has an allowance.
 */
#pragma once

#include "agent/attribute/tasks.h"

void proc_reading_thread(struct tasks *tasks, struct thread *thread, uint32_t pid);
void proc_reading_process(struct tasks *tasks, struct process *process, uint32_t tid);

/* For a partial list: adds what is at the address, or a hole if that is no code. False if it could not. */
bool proc_reading_fetch(struct tasks *tasks, struct process *process, uint32_t tid, uint64_t address);
