/* The sampler's watch on BPF programs: the audit trail, attachments, tables, and the scratch space that they
 * take turns with. */
#pragma once

#include "agent/bpf/audit.h"
#include "agent/bpf/interfaces.h"
#include "agent/names/program_tables.h"
#include "agent/sampler/budget.h"
#include "agent/sampler/counters.h"
#include "agent/sampler/courier_link.h"

struct bpf_watch {
    struct audit audit;
    struct interfaces interfaces;
    struct program_tables tables;
    struct arena scratch;
    struct pipeline *pipeline;
    struct counters *counters;
    const struct budget *budget;
    const struct courier_link *link;
    bool must_listen; /* to netlink, at the end of this round */
};

void bpf_watch_init(struct bpf_watch *watch, struct arena *arena, const struct budget *budget,
                    struct pipeline *pipeline, struct counters *counters);

/* Reports what is there already. Call it once attribution and the counters have started. */
int bpf_watch_start(struct bpf_watch *watch, const struct courier_link *link, bool with_code, int epoll_fd,
                    struct error *error);
void bpf_watch_stop(struct bpf_watch *watch);

/* After a wake-up: holds the programs that have just been loaded. Returns whether a round is called for. */
bool bpf_watch_catch(struct bpf_watch *watch, struct ring_merge *merge);

/* Whether a wake-up came from netlink, which calls for a round too. */
bool bpf_watch_hears(struct bpf_watch *watch);

/* Whether an attachment that gives no word of itself may be about to happen, or a table waits. */
bool bpf_watch_expects(const struct bpf_watch *watch);

/* Call it after each round. `thorough` also looks for what gives no word of itself. */
void bpf_watch_end_round(struct bpf_watch *watch, bool thorough);

/* Adds what this box keeps the watch from doing. */
void bpf_watch_probe(struct limitations *limitations);
