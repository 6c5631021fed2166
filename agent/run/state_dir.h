/* The state folder: a lock that keeps a second agent out, the socket that `status` reads, and the spool. */
#pragma once

#include "agent/run/spool_plan.h"

#define STATE_SPOOL_NAME "spool"

/* A descriptor is -1 for what the run has to do without. */
struct state_dir {
    int folder_fd;
    int listen_fd;
    int spool_fd;
    struct spool_plan spool;
    bool was_abandoned; /* the last agent left its socket behind */
};

/* Makes the folder if need be. It fails if another agent has the spool, or over a folder that the user named,
 * but never because the disk is full or read-only. Whatever else is missing it logs. */
int state_dir_claim(struct state_dir *state, const struct settings *settings, struct error *error);
void state_dir_release(struct state_dir *state);

/* A connection to the agent that has the folder, or a negative errno. */
int state_dir_connect(const char *path, struct error *error);
