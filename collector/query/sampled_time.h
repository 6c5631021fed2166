/* Device time: for how long the selected boxes were sampled. A weight divided by it is a load, which compares
 * across fleets of any size, and whatever the rate of samples was. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/model/load.h"
#include "collector/query/request.h"

struct event_time {
    int64_t device_ns;
    uint32_t devices;
    uint32_t last_device; /* its number plus 1 */
};

/* Weights of different events cannot be added, so time is kept for each event apart. */
struct sampled_time {
    struct dictionary events; /* of struct event_time */
    struct dictionary devices;
};

void sampled_time_read(struct sampled_time *time, struct store *store,
                       const struct store_selection *selection);
void sampled_time_free(struct sampled_time *time);
struct event_time sampled_time_of(const struct sampled_time *time, const char *event);

/* The event that was sampled longest, or "" if none was. With a second selection, one that both have is
 * preferred. */
const char *sampled_time_main_event(const struct sampled_time *time, const struct sampled_time *other);

/* From the start of the first selected run to the end of the last, within the selection's range. */
struct extent {
    int64_t from_ns;
    int64_t to_ns;
    int64_t longest_span_ns;
    int64_t runs;
};

struct extent extent_of(struct store *store, const struct store_selection *selection);
