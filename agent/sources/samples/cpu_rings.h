/* The events and rings of every CPU: sideband on all of them, and samples on those that were chosen. */
#pragma once

#include "agent/linux/cpus.h"
#include "agent/linux/perf_event.h"
#include "agent/sources/samples/ring_merge.h"
#include "common/wire.h"

struct ring_sizes {
    size_t samples_bytes;
    size_t samples_wake_bytes;
    size_t sideband_bytes;
    size_t audit_bytes;
    size_t other_bytes; /* for each stream but the main one */
    uint32_t other_stack_bytes;
    uint32_t stack_bytes; /* that a sample may carry */
};

struct cpu_rings {
    struct ring_merge
        merge; /* for each present CPU: its sideband, its audit ring, and any samples of each stream */
    struct ring_sizes sizes;
    struct perf_setup setup; /* the owner fills in these three */
    struct sample_group *groups;
    size_t group_count;
    uint32_t streams;
    uint64_t counts[WIRE_STREAMS_MAX]; /* see cpu_rings_count */
    bool counts_main;
    int epoll_fd;
    uint32_t ordered_hz; /* in place of the main event's own rate; or 0 */
    uint32_t divisor;    /* of the sampling rate */
};

void cpu_rings_init(struct cpu_rings *rings, struct arena *arena, const struct cpus *present,
                    const struct cpus *sampled, uint32_t streams, struct ring_sizes sizes);

/* What the kernel takes for the rings once every present CPU is online, and what it takes now. */
size_t cpu_rings_bytes(const struct cpus *present, size_t sampled_cpus, uint32_t streams,
                       struct ring_sizes sizes);
size_t cpu_rings_mapped_bytes(const struct cpu_rings *rings);

/* Opens the online CPUs' rings. They wake the epoll set with a tag of 0: samples as the sizes say, sideband
 * at half of its ring, and an audit ring with each record. */
int cpu_rings_open(struct cpu_rings *rings, int epoll_fd, struct error *error);

/* Starts or stops the sideband events, or the sampling events. */
void cpu_rings_enable(struct cpu_rings *rings, bool sideband, bool enable);

/* Opens the sampling events again at a fraction of their rate. Stop them and read the rings first. Changing
 * an open cpu-clock's period would leave the old one in its samples. */
void cpu_rings_divide(struct cpu_rings *rings, uint32_t divisor);

/* Follows CPUs that have gone or come back: the kernel leaves an event dead once its CPU has been offline.
 * Call it after a round. It adds each CPU whose rings it has closed or opened to `changed`, and returns
 * whether it opened any. */
bool cpu_rings_tend(struct cpu_rings *rings, int64_t now_ns, struct cpus *changed);

/* The CPUs that are being sampled now. */
struct cpus cpu_rings_sampled(const struct cpu_rings *rings);

/* The kernel wakes the agent for each so many bytes that it writes, however much has been read since. This
 * says whether any ring is full enough to be worth a round. One that is rationed never is. */
bool cpu_rings_worth_reading(const struct cpu_rings *rings);

/* Whether records of tasks are waiting, and all of them are being followed. */
bool cpu_rings_have_sideband(const struct cpu_rings *rings);

/* Whether every ring can take a little more. */
bool cpu_rings_have_room(const struct cpu_rings *rings);

/* Whether they can wait: none is fuller than half, or than it is when it wakes the agent; an audit ring is
 * empty. */
bool cpu_rings_are_at_ease(const struct cpu_rings *rings);

/* Adds to `counts` what the events of each stream have counted since they were last asked; those of the first
 * only with `counts_main`. */
void cpu_rings_count(struct cpu_rings *rings);

/* Whether a ring was full at the last round. */
bool cpu_rings_crowded(const struct cpu_rings *rings);
void cpu_rings_close(struct cpu_rings *rings);
