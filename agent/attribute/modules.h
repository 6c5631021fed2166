/* The files that processes have mapped. One is opened and identified only when a sample first lands in it. */
#pragma once

#include "agent/attribute/allowance.h"
#include "agent/attribute/attributed.h"
#include "agent/linux/mapped_file.h"
#include "common/heap.h"
#include "common/lru.h"

enum module_state {
    MODULE_UNREAD,
    MODULE_IDENTIFIED,
    MODULE_NOT_ELF,
};

struct module {
    struct lru_entry entry;
    struct code code;
    struct file_key key;
    struct file_version version;
    struct file_user user;
    uint32_t generation;
    uint32_t references;
    uint32_t round;  /* in which the file was last looked at */
    uint16_t sample; /* the last that had a frame in it */
    uint8_t state;
    bool remapped; /* since its last sample, so the file may have been overwritten in between */
};

/* A file kept open until the collector has said whether it wants the names. */
struct held_file {
    struct build_id id;
    int fd;
    bool by_path;
    int64_t since_ns;
};

enum {
    HELD_FILES_MAX = 32
};

/* For a capture, whose records give the build ids. It hears of each module's first sample. */
struct module_watcher {
    void (*sampled)(void *context, struct module *module);   /* it may give the module an id */
    int (*open)(void *context, const struct module *module); /* a copy of its file, or -1 */
    void *context;
};

struct modules {
    struct module_watcher offline; /* if it is set, no file is opened here */
    struct lru table;
    struct heap paths;
    struct allowance hashed; /* bytes of large files that have no build id */
    uint32_t round;
    uint32_t novel_round; /* the last that had to open a file, or to read a task from /proc */
    uint16_t sample;      /* counts them, and is never 0 */
    struct held_file held[HELD_FILES_MAX];
    size_t held_count;
};

void modules_init(struct modules *modules, struct arena *arena, uint32_t capacity);

/* Files are looked at again at most once a round. */
void modules_next_round(struct modules *modules);

/* A module that the sample in hand has a frame in is not evicted, even once no mapping refers to it. */
static inline void modules_next_sample(struct modules *modules)
{
    modules->sample = (uint16_t)(modules->sample % UINT16_MAX + 1);
}

/* The kernel makes a file for shared memory and for huge pages too, which does not count. */
bool mapping_record_is_file(const struct mapping_record *mapping);

/* The length of its path, less the kernel's mark for a deleted file. */
size_t mapping_record_path_bytes(const struct mapping_record *mapping);

/* Takes a reference to a mapping's module. NULL if every module is in use. */
struct module *modules_acquire(struct modules *modules, const struct mapping_record *mapping);
struct module *module_share(struct module *module);
void module_release(struct module *module);

/* For how many usual modules its path takes the room. */
uint32_t module_weight(const struct module *module);

/* Notes that a sample taken at time_ns landed in the module, and reads its build id if that is still to do.
 */
void modules_sampled(struct modules *modules, struct module *module, const struct file_user *user,
                     int64_t time_ns);

/* Takes over a descriptor, for modules_open to find. */
void modules_hold(struct modules *modules, const struct build_id *id, int fd, bool by_path);

/* A descriptor of the caller's own for a sampled file with this build id, or -1. */
int modules_open(struct modules *modules, const struct build_id *id);

/* The same, for the very file that a sampled module was read from. `brief` says that holding the descriptor
 * may block an unmount. */
int modules_reopen(struct modules *modules, const struct module *module, bool *brief);

/* Stops offering the names of files that can no longer be read: those richer than `readable`. */
void modules_withdraw(struct modules *modules, const struct build_id *id, uint8_t readable);

/* Closes the files that have been held since before a time. */
void modules_let_go(struct modules *modules, int64_t before_ns);
