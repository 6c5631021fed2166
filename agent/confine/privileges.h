/* Gives up capabilities, and changes user. Neither can be undone. */
#pragma once

#include <linux/capability.h>
#include <sys/types.h>

#include "common/error.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

struct user {
    uid_t uid;
    gid_t gid;
};

/* Keeps those of the set that the process has, and makes sure that no exec could bring any back. */
int privileges_keep(uint64_t capabilities, struct error *error);

/* A name from /etc/passwd, UID or UID:GID. */
int user_find(struct user *user, const char *name, struct error *error);

/* The named user, or for "" nobody if this process is root's and otherwise its own. Fails unless a child can
 * become that user. */
int user_choose(struct user *user, const char *name, struct error *error);

/* Leaves every other group too. */
int user_become(struct user user);
