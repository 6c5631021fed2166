/* The end of a run: delivers what is queued, the symbol tables that it calls for, and the closing batch. What
 * cannot be delivered in good time is spooled. */
#pragma once

#include "agent/run/delivery.h"

/* Logs what could not be delivered, and returns the run's exit status. */
int flush_run(struct delivery *delivery);
