/* Keeps a table of the threads of processes with certain names, as they come and go. */
#pragma once

#include "agent/sources/source.h"
#include "common/order.h"

/* The start of each entry. */
struct followed_thread {
    struct lru_entry entry; /* by tid */
    uint32_t pid;
    uint32_t scan; /* that last found it */
};

struct follower {
    struct scene *scene;
    bool (*attach)(struct follower *follower, struct followed_thread *thread); /* false if it cannot */
    void (*detach)(struct follower *follower, struct followed_thread *thread);
    void (*forget)(struct follower *follower, uint32_t pid); /* it has exec'd. May be NULL */
    struct follower *next;
    struct lru threads;
    char names[PROCESS_LIST_BYTES + ORDER_NAMES_BYTES];
    uint32_t scans;
    int64_t scanned_ns;
    bool must_scan;
};

/* Follows those of both lists from now on. Returns whether there is any name. */
bool follower_set(struct follower *follower, const char *names, const char *more_names);

/* For a tick: reads what has happened to tasks since the last round. */
void follower_catch_up(struct follower *follower, int64_t now_ns);

/* Attributes for a software event that samples user stacks alone, with at most that much of a copy. */
struct perf_event_attr follower_attr(const struct scene *scene, uint64_t config, uint32_t stack_bytes);

/* NOLINTBEGIN(bugprone-macro-parentheses): a type takes none */
#define FOR_EACH_FOLLOWED(type, thread, follower)                                                            \
    for (type * (thread) = lru_oldest(&(follower)->threads); (thread);                                       \
         (thread) = lru_newer(&(follower)->threads, (thread)))
/* NOLINTEND(bugprone-macro-parentheses) */
