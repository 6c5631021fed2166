/* Points in time, as nanoseconds since 1970 in UTC, and as people write them. */
#pragma once

#include "common/error.h"

struct timestamp_text {
    char text[48];
};

/* RFC 3339 in UTC, to the microsecond. */
struct timestamp_text timestamp_format(int64_t time_ns);

/* RFC 3339 (the seconds, the time of day and the zone may be left out; it is then UTC), seconds since 1970,
 * "now", or a duration such as 2h or -2h, which is that long before now_ns. */
int timestamp_parse(const char *text, int64_t now_ns, int64_t *time_ns, struct error *error);
