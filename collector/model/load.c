#include "collector/model/load.h"

#include <string.h>

bool event_is_clock(const char *event)
{
    return strstr(event, "-clock");
}

bool event_stands_for_time(const char *event)
{
    return event_is_clock(event) || (strstr(event, "cycles") && !strstr(event, "stall"));
}

double event_load(const char *event, uint64_t weight, int64_t device_ns)
{
    return device_ns > 0 ? (double)weight / (double)device_ns * (event_is_clock(event) ? 1 : NS_PER_S) : 0;
}

const char *event_unit(const char *event)
{
    return event_is_clock(event) ? "cores" : "per_second";
}
