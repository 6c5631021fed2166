/* Works out when a batch was sealed, from a box that may not know the time. */
#pragma once

#include "common/base.h"
#include "common/wire.h"

/* What the box's clocks read as it sent a request, and what the collector's read as that arrived. */
struct clock_reading {
    bool present;
    bool spooled; /* the batch comes from a spool that was carried here, with no reading */
    uint8_t boot_id[WIRE_BOOT_ID_BYTES];
    int64_t uptime_ns;
    int64_t wall_ns;
    int64_t arrival_ns;
};

/* Reads a Perfmote-Clock header. The reading is not present if that is NULL or malformed. */
struct clock_reading clock_reading_parse(const char *header, int64_t arrival_ns);

struct placement {
    int64_t end_ns;
    bool uncertain; /* it is the box's own word, and that is not believable or cannot be checked */
};

struct placement placement_of(const WireClock *clock, const struct clock_reading *reading);
