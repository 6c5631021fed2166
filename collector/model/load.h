/* A load is a weight over the time in which it was sampled. It compares across fleets of any size, and
 * whatever the rate of samples was. */
#pragma once

#include "common/base.h"

bool event_is_clock(const char *event);

/* A clock, or all of the cycles. */
bool event_stands_for_time(const char *event);

/* For one device: cores kept busy if the event is a clock, and otherwise events a second. */
double event_load(const char *event, uint64_t weight, int64_t device_ns);

/* "cores" or "per_second". */
const char *event_unit(const char *event);
