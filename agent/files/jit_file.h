/* Reads the /tmp/perf-PID.map of a process, as that process sees it. The agent may read anything and the
 * folder is anyone's, so it takes only a plain file of the process's own user, with no link leading to it. */
#pragma once

#include <sys/stat.h>

#include "agent/files/files.h"

struct jit_owner {
    uint32_t pid;
    int64_t born_ns; /* 0 if it is not known */
    struct file_user user;
    /* For a capture, a folder that stands for the root. The file may then be the caller's or root's. */
    const char *root;
};

/* Opens it afresh, or else goes on with the one that is open, which outlives its process and its name. A file
 * last written before the process began is an earlier one's, unless it is the inode that is `accepted`
 * already, and the clock has been set since. For a process that has ended, a living ancestor stands in. */
bool files_open_jit_map(struct files *files, const struct jit_owner *owner, uint64_t accepted,
                        struct stat *status);

/* At most 8K, valid until files are next asked. The cursor has failed if they could not be
 * read. */
struct cursor files_read_jit_map(struct files *files, uint32_t pid, int64_t born_ns, uint64_t offset,
                                 size_t size);
