/* What attribution cannot tell from the records alone: the box, as it is now or as a capture recorded it. The
 * attributor keeps the tables, and its box fills in what they lack. */
#pragma once

#include "agent/pipeline/attribute/attributed.h"
#include "agent/pipeline/attribute/mappings.h"

struct jit_process;
struct process;
struct thread;

struct box {
    /* Mappings without a file that are modules all the same, with spaces between them. */
    const char *kernel_pages;
    int64_t (*now_ns)(const struct box *box);
    /* Takes each sideband record, and passes it on to attributor_follow. */
    void (*follow)(struct box *box, const struct record *record);

    /* For a thread that is new to the table, or may have changed unseen. */
    void (*read_thread)(struct box *box, struct thread *thread, uint32_t pid);
    /* For each process that is about to be used. */
    void (*read_process)(struct box *box, struct process *process, uint32_t tid);

    /* The rest are for the sample in hand. This sets its comm and cgroup, and is false if its thread is not
     * known. */
    bool (*name_task)(struct box *box, const struct record *record, struct attributed_sample *sample);
    /* For a process whose name is unknown, or may be cut short. */
    void (*name_process)(struct box *box, const struct record *record, struct process *process);
    /* For an address that a partial list lacks, and for anonymous memory that has not been examined. Either
     * may put a mapping in front. */
    void (*fetch_mapping)(struct box *box, const struct record *record, uint64_t address);
    void (*examine_copy)(struct box *box, const struct record *record, uint64_t address);
    /* For a module that is unread, or has been mapped again, or was last sampled in another thread. */
    void (*identify)(struct box *box, const struct record *record, struct module *module);
    /* NULL if the process has none. */
    struct jit_process *(*find_jit_map)(struct box *box, const struct record *record);
    /* As a code_finder's. */
    const uint8_t *(*read_stack)(struct box *box, const struct record *record, uint64_t address);
    void (*place_kernel)(struct box *box, struct call_chain chain, int64_t time_ns, struct frames *frames);
};
