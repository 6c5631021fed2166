/* A ring on each sampled CPU, for an event that comes and goes during a run. */
#pragma once

#include "agent/sources/samples/ring_merge.h"
#include "agent/sources/source.h"

enum {
    SIDE_STACK_BYTES = 4096
};

struct side_rings {
    struct scene *scene;
    struct ring_merge merge;
    size_t size;
    unsigned cpus;
    uint16_t stream;
};

/* Takes the run's next stream. There may be several sets of rings, which are read in one order of time. */
void side_rings_init(struct side_rings *rings, struct scene *scene, unsigned sets, struct arena *arena,
                     struct allotment *allotment);

/* Returns 0 if any CPU has the event, or a negative errno. Sets after the first wake nobody, and their
 * records have stream 0. */
int side_rings_open(struct side_rings *rings, unsigned set, struct perf_event_attr attr);
void side_rings_close(struct side_rings *rings);

/* For a source whose state starts with them. */
bool side_rings_want_round(void *rings);
uint64_t side_rings_bytes(const void *rings);

#define FOR_EACH_SIDE_RING(reader, rings)                                                                    \
    for (struct ring_reader * (reader) = (rings)->merge.readers;                                             \
         (reader) < (rings)->merge.readers + (rings)->merge.count; (reader)++)                               \
        if ((reader)->ring.control)
