/* Threads' names and processes' mappings, as they were at the time of the record in hand.
 *
 * Both are caches. Sideband records keep them current; what is not in them is read from /proc, unless unread
 * records show that /proc already describes a successor. For a capture there is no /proc: its records are all
 * there is, so what has exited is kept until its room is needed. */
#pragma once

#include "agent/attribute/mappings.h"

struct thread {
    struct lru_entry entry;
    char comm[COMM_BYTES];
    bool named;
    bool exited;
    /* Only where cgroups are read from /proc. */
    uint32_t cgroup_round;
    uint64_t cgroup_key;
};

struct process {
    struct lru_entry entry;
    mapping_list mappings;
    uint32_t parent;    /* 0 if it is not known */
    uint32_t tried_tid; /* through which it could not be read */
    uint32_t tried_round;
    bool known;
    bool exited;
};

/* Tells what the unread records hold for a thread, as a set of enum task_fate. */
struct look_ahead {
    unsigned (*fates)(void *context, uint32_t pid, uint32_t tid);
    void *context;
};

struct tasks {
    struct lru threads;
    struct lru processes;
    struct mappings mappings;
    struct modules *modules;
    struct look_ahead look_ahead;
    /* A task is still sampled for a while after its exit record, so it is forgotten this many exits later. */
    uint32_t exited[64];
    size_t exits;
    bool offline;
    bool
        overflowed; /* one process had more mappings than it may keep; or, offline, a live task was evicted */
};

void tasks_init(struct tasks *tasks, struct arena *arena, uint32_t processes, bool offline,
                struct modules *modules, struct look_ahead look_ahead);

/* Reads running processes until the caches are half full, so that those which end soon are still known. */
void tasks_preload(struct tasks *tasks);

/* Takes a comm, exec, fork, exit or mapping record. */
void tasks_follow(struct tasks *tasks, const struct record *record);

/* After lost sideband nothing that is cached can be trusted. */
void tasks_forget(struct tasks *tasks);

/* Fills in the user's relatives: its process, and that one's ancestors as far as they are known. */
void tasks_ancestors(const struct tasks *tasks, uint32_t pid, struct file_user *user);

/* Neither returns NULL. The entry is valid until the next call. */
struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid);
struct process *tasks_process(struct tasks *tasks, uint32_t pid, uint32_t tid);
