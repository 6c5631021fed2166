/* Gives up capabilities, and changes user. Neither can be undone. */
#pragma once

#include <sys/types.h>

#include "agent/linux/rights.h"
#include "common/error.h"

struct user {
    uid_t uid;
    gid_t gid;
};

/* Keeps those of the set that the process has, and makes sure that no exec could bring any back. */
int privileges_keep(uint64_t capabilities, struct error *error);

/* The named user (from /etc/passwd, or as UID or UID:GID), or for "" nobody if this process is root's and
 * otherwise its own. Fails unless a child can become that user. */
int user_choose(struct user *user, const char *name, struct error *error);

/* Leaves every other group too. */
int user_become(struct user user);
