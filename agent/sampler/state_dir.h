/* The state folder: a lock that keeps a second agent out, and the socket that `status` reads. */
#pragma once

#include "common/error.h"

struct state_dir {
    int folder_fd;
    int listen_fd;
};

/* Makes the folder if need be. On failure both descriptors are -1. */
int state_dir_claim(struct state_dir *state, const char *path, struct error *error);
void state_dir_release(struct state_dir *state);

/* A connection to the agent that has the folder, or a negative errno. */
int state_dir_connect(const char *path, struct error *error);
