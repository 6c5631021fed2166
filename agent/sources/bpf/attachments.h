/* Which programs are attached to which network interfaces, and an event for each change. */
#pragma once

#include <net/if.h>

#include "agent/pipeline/attribute/attributed.h"
#include "agent/sources/bpf/registry.h"

struct attachment {
    const char *hook; /* a constant, compared by its address */
    uint32_t ifindex;
    uint32_t place; /* tells the filters of one hook apart */
    uint32_t program;
    bool seen;
    bool owed; /* its event has yet to be written */
    char interface[IF_NAMESIZE];
};

struct attachments {
    const struct registry *registry;
    struct event_sink events;
    struct attachment *at;
    uint32_t count;
    uint32_t capacity;
    bool overflowed;
    /* What the next events say of their time. */
    bool preexisting;
    int64_t time_ns;
    int64_t window_ns;
    /* When those that are owed began. The end is 0 if there are none. */
    int64_t owed_from_ns;
    int64_t owed_to_ns;
};

void attachments_init(struct attachments *attachments, struct arena *arena, uint32_t capacity,
                      const struct registry *registry, struct event_sink events);

/* Says what is at a place now. A program of 0 is none. */
void attachments_note(struct attachments *attachments, const struct attachment *found);

/* A program may have been loaded and attached since the rings were read, and then has no name yet. Its event
 * waits for this call, which belongs after their next reading. */
void attachments_report_owed(struct attachments *attachments);

/* Ends those of an interface, or of a program; the other of the two is 0. */
void attachments_end(struct attachments *attachments, uint32_t ifindex, uint32_t program);

/* A sweep notes all that there is between these two calls. The second ends the rest. */
void attachments_begin_sweep(struct attachments *attachments);
void attachments_end_sweep(struct attachments *attachments);
