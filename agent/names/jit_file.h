/* Opens the /tmp/perf-PID.map of a process, as that process sees it. The agent may read anything and the
 * folder is anyone's, so it takes only a plain file of the process's own user, with no link leading to it. */
#pragma once

#include <sys/stat.h>

#include "agent/linux/mapped_file.h"

struct jit_owner {
    uint32_t pid;
    int64_t born_ns; /* 0 if it is not known */
    struct file_user user;
};

/* A descriptor, or -1. A file last written before the process began is an earlier one's, unless it is the
 * inode that is `accepted` already, and the clock has been set since. For a process that has ended, a living
 * ancestor stands in. */
int jit_file_open(const struct jit_owner *owner, uint64_t accepted, struct stat *status);

/* For a capture: below a root on this machine, and of the caller's user or of root. */
int jit_file_open_below(const char *root, uint32_t pid, struct stat *status);
