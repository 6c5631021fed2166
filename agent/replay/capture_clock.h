/* Stands in for this machine's clocks while a capture is replayed. Times are the capture's own. */
#pragma once

#include "common/base.h"

struct capture_clock {
    int64_t first_ns;
    int64_t now_ns;
    int64_t last_ns; /* 0 if the capture does not say when it ends */
    bool dated;
    uint64_t wall_offset_ns; /* if it is: what to add for the time of day */
};
