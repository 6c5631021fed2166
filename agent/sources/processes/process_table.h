/* Every process's resident memory, as the last scan of /proc found it. */
#pragma once

#include "agent/box/live_box.h"

/* What a process, a cgroup or the remainder has, and what has been told of it. */
struct resident {
    uint32_t rss_kb;
    uint32_t told_kb;
    uint32_t told_ms;
};

struct watched_process {
    struct lru_entry entry; /* by pid */
    struct resident memory;
    uint32_t started_ticks;
    uint32_t cpu_ticks;
    uint32_t told_ticks;
    uint32_t comm_hash;
    uint32_t scan; /* that last found it */
    bool is_kernel_thread;
    bool was_named; /* it has had a line of its own */
    bool is_chosen; /* for one in this batch */
    char name[PROCESS_NAME_BYTES];
};

struct process_table {
    struct live_box *box;
    struct lru entries;
    uint32_t scans;
    uint32_t scanned_ms;
    uint64_t scanned_ticks;
    bool rereads_kernel_threads; /* in the next scan: a pid may have been given to another since */
    uint32_t unwatched_kb;       /* of the processes for which there was no room */
};

void process_table_init(struct process_table *table, struct arena *arena, uint32_t capacity,
                        struct live_box *box);
void process_table_scan(struct process_table *table);

/* Enters what a process had as it was killed. NULL if there is no room for it. */
struct watched_process *process_table_note_kill(struct process_table *table, uint32_t pid, const char *comm,
                                                uint32_t rss_kb);

static inline bool process_has_gone(const struct process_table *table, const struct watched_process *process)
{
    return process->scan != table->scans;
}

static inline int64_t resident_growth_kb(const struct resident *memory)
{
    return (int32_t)(memory->rss_kb - memory->told_kb);
}

#define FOR_EACH_WATCHED(process, table)                                                                     \
    for (struct watched_process * (process) = lru_oldest(&(table)->entries); (process);                      \
         (process) = lru_newer(&(table)->entries, (process)))
