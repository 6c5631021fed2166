/* The attribute stage: follows the sideband, and explains each sample by the state of its own time. */
#pragma once

#include "agent/attribute/cgroups.h"
#include "agent/attribute/kernel_code.h"
#include "agent/linux/limitations.h"
#include "agent/names/jit_names.h"
#include "agent/unwind/unwinder.h"

struct attributor_capacity {
    uint32_t processes;
    uint32_t modules;
    uint32_t kernel_pieces;
    uint32_t cgroups;
    uint32_t jit_scale; /* 0 to leave JIT code unnamed */
    bool offline;       /* for a capture, which nothing on this machine may explain */
};

struct attributor {
    struct modules modules;
    struct tasks tasks;
    struct jit_names jit;
    struct kernel_code kernel;
    struct cgroups cgroups;
    struct unwinder unwinder;     /* it does nothing until it is given room, and started */
    struct process *process;      /* of the sample that was last explained, or NULL */
    struct mapping_search search; /* in that one's list */
    bool host_pids;
    uint32_t rate_divisor; /* the owner keeps it current */
    uint64_t unattributed;
};

void attributor_init(struct attributor *attributor, struct arena *arena, struct attributor_capacity capacity,
                     struct look_ahead look_ahead, struct event_sink sink);

/* Reads what was there before the agent. Sideband must be on already, so that nothing falls in between. */
void attributor_start(struct attributor *attributor, struct limitations limitations, int64_t now_ns);

/* In its place, for a capture. */
void attributor_start_offline(struct attributor *attributor, struct module_watcher watcher);

/* A round is one reading of the rings. */
void attributor_next_round(struct attributor *attributor, int64_t now_ns);

/* Whether the last round met no task or file that had to be looked up. */
bool attributor_settled(const struct attributor *attributor);

/* The CPU time that work under an allowance has taken since the last call. */
uint64_t attributor_take_allowed_ns(struct attributor *attributor);

/* Catches up with what no record reports. Call it every few seconds, after a round. */
void attributor_tend(struct attributor *attributor, int64_t now_ns);

void attributor_follow(struct attributor *attributor, const struct record *record);
void attributor_explain(struct attributor *attributor, const struct record *record,
                        struct attributed_sample *sample);

/* Where one end of a branch in that sample lies. Its code is valid until the next call. */
struct frame attributor_place(struct attributor *attributor, const struct record *record, uint64_t address);

/* Adds what this box keeps attribution from doing. */
void attributor_probe(struct limitations *limitations);
bool attributor_overflowed(const struct attributor *attributor);
