/* The attribute stage: follows the sideband, and explains each sample by the state of its own time. */
#pragma once

#include "agent/pipeline/attribute/jit_names.h"
#include "agent/pipeline/attribute/kernel_code.h"
#include "agent/pipeline/attribute/tasks.h"
#include "agent/pipeline/unwind/unwinder.h"

struct attributor_capacity {
    struct task_capacity tasks;
    uint32_t modules;
    uint32_t kernel_pieces;
    uint32_t jit_scale; /* 0 to leave JIT code unnamed */
};

struct attributor {
    struct box *box;
    struct modules modules;
    struct tasks tasks;
    struct jit_names jit;
    struct kernel_code kernel;
    struct unwinder unwinder; /* it does nothing until its cache has room, and a machine */
    uint64_t unattributed;
    /* Of the sample that was last explained. */
    bool is_settled; /* the same sample would be explained alike, until a record says otherwise */
    const struct record *record;
    struct process *process;      /* or NULL */
    struct mapping_search search; /* in that one's list */
    bool met_pending;
};

void attributor_init(struct attributor *attributor, struct arena *arena, struct attributor_capacity capacity,
                     struct box *box, struct files *files);

/* The kernel's, or NULL if it is not known. */
void attributor_set_machine(struct attributor *attributor, const struct machine *machine);

/* For the box: enters a sideband record in the tables. */
void attributor_follow(struct attributor *attributor, const struct record *record);

void attributor_explain(struct attributor *attributor, const struct record *record,
                        struct attributed_sample *sample);

/* Where one end of a branch in that sample lies. Its code is valid until the next call. */
struct frame attributor_place(struct attributor *attributor, uint64_t address);
