/* Finds the XDP and tc programs on the interfaces of the agent's network namespace.
 *
 * Netlink tells at once of what `ip` and `tc` do. It says nothing of a BPF link, of tcx, or of XDP on an
 * interface that is down, so those are found by sweeps. */
#pragma once

#include "agent/sources/bpf/attachments.h"

struct interfaces {
    struct attachments attachments;
    struct arena *scratch;
    int listen_fd; /* both are -1 where there is no netlink */
    int ask_fd;
    bool has_tcx;
    int64_t swept_ns;
    int64_t rested_ns; /* no sweep comes before this: each takes the lock that all network set-up needs */
    int64_t eager_ns;  /* until this, one comes as often as it may */
};

/* Reports what is attached already. False if netlink cannot be had. */
bool interfaces_start(struct interfaces *interfaces, struct arena *scratch);
void interfaces_stop(struct interfaces *interfaces);

/* Takes netlink's notifications. */
void interfaces_listen(struct interfaces *interfaces);

/* Says that a change without a notification is likely soon: a program for the network has been loaded. */
void interfaces_expect(struct interfaces *interfaces, uint32_t program_type);

/* Call it after each round. `due` asks for a sweep even if none is expected to find anything. */
void interfaces_tend(struct interfaces *interfaces, bool due);
