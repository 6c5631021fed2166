/* Opens the very file that a process mapped, never its successor at the same path. */
#pragma once

#include "agent/linux/perf_record.h"

/* As the mapping's record gave it. */
struct file_key {
    const char *path; /* in the process's own view */
    uint64_t device;
    uint64_t inode;
};

/* A thread that had the file mapped. If it has ended, a relative may still see the same files. */
struct file_user {
    uint32_t tid;
    uint32_t relatives[5]; /* 0 ends the list */
};

/* Tells one content of an inode from the next. */
struct file_version {
    int64_t modified_ns;
    int64_t size;
};

struct mapped_file {
    int fd;
    struct file_version version;
    bool by_path;    /* the agent can reach it at its path, or in a layer of the root */
    bool on_root_fs; /* so holding it open cannot block an unmount */
};

/* The kernel makes a file for shared memory and for huge pages too, which does not count. */
bool mapping_record_is_file(const struct mapping_record *mapping);

/* The length of its path, less the kernel's mark for a deleted file. */
size_t mapping_record_path_bytes(const struct mapping_record *mapping);

/* `used_ns` is a time, on the wall clock, at which the file was mapped. Content written since is refused. */
bool mapped_file_open(struct mapped_file *file, const struct file_key *key, const struct file_user *user,
                      int64_t used_ns);

/* Whether the inode can be seen to hold other content now. */
bool mapped_file_changed(const struct file_key *key, const struct file_user *user,
                         struct file_version version);
