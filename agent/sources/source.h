/* A source: one kind of measurement on a live box. session/source_table.c lists them, and that table drives
 * the budget and the loop. Each function takes the source's own state, and may be NULL. */
#pragma once

#include <sys/utsname.h>

#include "agent/box/live_box.h"
#include "agent/config/settings.h"
#include "agent/pipeline/pipeline.h"
#include "agent/sources/allotment.h"
#include "agent/sources/figure_sheet.h"
#include "agent/sources/governor.h"

enum {
    SERIES_MAX = WIRE_STREAMS_MAX
};

/* What a source's descriptors wake the session's epoll set with. */
#define SOURCE_WAKE (&(struct epoll_event){.events = EPOLLIN})

/* What the sources of one session share. */
struct scene {
    const struct settings *settings;
    struct counter_plan *plan;
    struct pipeline *pipeline;
    struct live_box *box;
    struct governor *governor;
    struct utsname names;
    int epoll_fd;
    bool ending;
    /* For a tick: a round out of turn, and the same with the end of an interval. */
    void (*read)(struct scene *scene);
    void (*seal)(struct scene *scene);
    /* The sources that others build on set these. */
    struct samples *samples;
    struct counters *counters;
    struct packets *packets;
    struct packet_drops *drops;
    struct cpu_load *load;
    struct follower *followers;                                       /* a list */
    void (*follow)(struct scene *scene, const struct record *record); /* takes sideband, or is NULL */
    struct waits *waits; /* these three are NULL in a run without them */
    struct growth *growth;
    struct ordered_event *ordered;
    uint16_t streams_taken;
    struct arena *scratch; /* for any of them, within one call. It has NETLINK_BUFFER_BYTES at least */
    struct figure_sheet figures;
    /* A source adds its series as it seals. They must last until the next round. */
    WireSeries *series[SERIES_MAX];
    size_t series_count;
};

struct source {
    /* Takes its memory, which the arena may only count, and enters that and the kernel's in the allotment. */
    void (*allocate)(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment);
    /* Adds what this box keeps it from doing. `check` calls it too. */
    void (*probe)(struct limitations *limitations);

    /* The start, in three steps: open events, report what is there already, and begin to measure. */
    int (*open)(void *state, struct error *error);
    void (*survey)(void *state);
    void (*start)(void *state);

    /* After a wake-up: whether a round is called for now. Otherwise one is due this long after the last. */
    bool (*wants_round)(void *state);
    int64_t (*round_ns)(const void *state);
    /* Between rounds, at any time: does what is due, and returns when more will be. */
    int64_t (*tick)(void *state, int64_t now_ns);
    /* A round. `thorough` comes every few seconds, and before each seal. */
    void (*read)(void *state, int64_t now_ns);
    void (*tend)(void *state, int64_t now_ns, bool thorough);
    /* The governor has changed its mind. */
    void (*obey)(void *state);
    /* Ends an interval. It may read on, and move the time of the seal. */
    void (*seal)(void *state, int64_t *now_ns);
    /* Right after that, while the profile is empty. */
    void (*sealed)(void *state, struct time_span span);
    /* What the kernel holds for it now. */
    uint64_t (*kernel_bytes)(const void *state);

    /* The end: `stop`, in the table's reverse order, a last round and seal, and `close`. */
    void (*stop)(void *state);
    void (*close)(void *state);
};

static inline void scene_lacks(struct scene *scene, enum limitation limitation, bool applies)
{
    limitations_add(&scene->pipeline->books.limitations, limitation, applies);
}
