/* Cuts the work of the loop, and of the file worker, into slices, with a sleep after each. The scheduler lets
 * a task that has just woken run until its next tick, so a busy task on the same core would otherwise wait
 * for milliseconds. */
#pragma once

#include "common/base.h"

/* Those that the agent may run on. With several it never rests: the scheduler finds an idle one if there is
 * any, and each sleep costs a turn of cold caches. Call it before the file worker starts. */
void breather_set_cpus(unsigned count);

/* Until this has been called, the others do nothing. `may_rest` is asked before each sleep. */
void breather_start(bool (*may_rest)(const void *context), const void *context);

/* The loop has just slept by itself. */
void breather_wake(void);

/* Whether it would sleep now, if its slice were used up. */
bool breather_is_at_ease(void);

/* Between any two small steps: sleeps if the slice is used up. */
void breather_pause(void);

/* Sleeps in any case, since another of the agent's processes has been given work. */
void breather_give_way(void);
