/* Finds out who the process behind a BPF record is, while it is still there. */
#pragma once

#include "agent/box/live_box.h"

/* The last one that was asked about, since loads come in bursts. Zero-initialised, it is ready. */
struct actor {
    uint32_t pid;
    uint32_t uid;
    uint32_t missing; /* a set of WIRE_MISSING */
    uint64_t time_ns;
    char cgroup[CGROUP_PATH_BYTES];
};

/* Enters the process's id and name, or marks them missing. */
void actor_name(struct live_box *box, const struct record *record, WireBpfEvent *event);

/* The same for its user and its cgroup. */
void actor_describe(struct actor *actor, struct live_box *box, const struct record *record,
                    WireBpfEvent *event);
