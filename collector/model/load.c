#include "collector/model/load.h"

#include "common/wire.h"

bool event_is_clock(const char *event)
{
    return strstr(event, "-clock");
}

bool event_stands_for_time(const char *event)
{
    return event_is_clock(event) || (strstr(event, "cycles") && !strstr(event, "stall"));
}

bool event_is_gauge(const char *event)
{
    return strcmp(event, WIRE_RETAINED) == 0;
}

bool event_is_in_ns(const char *event)
{
    return event_is_clock(event) || strcmp(event, WIRE_WAIT) == 0;
}

const char *event_amount(const char *event)
{
    return event_is_in_ns(event) ? "nanoseconds" : event_is_gauge(event) ? "bytes" : "events";
}

double event_load(const char *event, uint64_t weight, int64_t device_ns)
{
    return device_ns > 0 ? (double)weight / (double)device_ns * (event_is_in_ns(event) ? 1 : NS_PER_S) : 0;
}

const char *event_unit(const char *event)
{
    return event_is_clock(event)   ? "cores"
           : event_is_in_ns(event) ? "threads"
           : event_is_gauge(event) ? "bytes"
                                   : "per_second";
}
