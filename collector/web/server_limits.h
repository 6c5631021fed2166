/* The limits of `serve` that flags can change. */
#pragma once

#include "collector/web/host_names.h"

struct server_limits {
    uint64_t device_rate_bytes; /* a second; 0 for no limit */
    unsigned connections;
    unsigned connections_per_address;
    unsigned waiting; /* requests that the writer has yet to take */
    int64_t request_ns;
    int64_t idle_ns;
    struct host_names hosts;
};
