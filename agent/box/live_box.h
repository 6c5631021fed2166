/* The box that the agent runs on. It reads /proc, /sys and files for what the records do not say. */
#pragma once

#include "agent/box/cgroups.h"
#include "agent/box/kernel_listing.h"
#include "agent/box/stack_rest.h"
#include "agent/linux/limitations.h"
#include "agent/pipeline/attribute/attributor.h"

struct live_box {
    struct box box; /* first */
    struct attributor *attributor;
    struct files *files;
    struct proc_reader reader; /* the owner of the rings sets its look_ahead */
    struct kernel_listing kernel;
    struct cgroups cgroups;
    struct stack_rest *rest;
    bool host_pids;
};

extern const struct file_opener live_box_opener;

/* For tables of so many processes. */
struct task_capacity live_box_tasks(uint32_t processes);

/* Adds what this box keeps attribution from doing. */
void live_box_probe(struct limitations *limitations);

void live_box_init(struct live_box *live, struct arena *arena, uint32_t cgroups,
                   struct attributor *attributor, struct files *files, struct event_sink events);

/* Reads what was there before the agent. Sideband must be on already, so that nothing falls in between. */
void live_box_start(struct live_box *live, struct limitations limitations);

/* A round is one reading of the rings. Allowances are divided as the sampling rate is. */
void live_box_next_round(struct live_box *live, int64_t now_ns, uint32_t rate_divisor);

/* Whether the last round met no task or file that had to be looked up. */
bool live_box_settled(const struct live_box *live);

/* Catches up with what no record reports. Call it every few seconds, after a round. */
void live_box_tend(struct live_box *live, int64_t now_ns);

/* As files_open_symbols, for any code that has been sampled. A file that fails has its offer withdrawn. */
uint8_t live_box_open_symbols(struct live_box *live, const struct build_id *id);
