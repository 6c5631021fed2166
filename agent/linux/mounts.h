/* The mounts that the agent itself sees. */
#pragma once

#include "agent/linux/small_file.h"

/* Its text is valid until the next is read. */
struct mount {
    uint64_t device;
    const char *base; /* the folder of its file system that is mounted */
    const char *point;
    const char *type;
    char *options; /* the file system's own, with commas between */
};

/* lines_close ends the reading. */
void mounts_open(struct lines *lines);
bool mounts_next(struct lines *lines, struct mount *mount);

/* The value of an option such as "upperdir=", or NULL. It uses the options up. */
const char *mount_take_option(struct mount *mount, const char *name);
