/* A load is a weight over the time in which it was sampled. It compares across fleets of any size, and
 * whatever the rate of samples was. */
#pragma once

#include "common/base.h"

bool event_is_clock(const char *event);

/* A clock, or all of the cycles. */
bool event_stands_for_time(const char *event);

/* Its weights are a level: those of a later batch stand in place of an earlier one's. A scan lets it cover
 * one second, so that its load is that level. */
bool event_is_gauge(const char *event);

/* A clock, or waits. */
bool event_is_in_ns(const char *event);

/* What its weights count: "nanoseconds", "bytes" or "events". */
const char *event_amount(const char *event);

/* For one device: cores kept busy, threads that waited, bytes held, or events a second. */
double event_load(const char *event, uint64_t weight, int64_t device_ns);

/* "cores", "threads", "bytes" or "per_second". */
const char *event_unit(const char *event);
