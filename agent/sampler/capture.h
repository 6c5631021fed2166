/* Everything that watches the box: the rings, the counters and BPF programs, the pipeline that they feed, and
 * the tables that name what it finds. The sampler's loop says when each step is due. */
#pragma once

#include <sys/utsname.h>

#include "agent/names/written_tables.h"
#include "agent/sampler/bpf_watch.h"
#include "agent/sampler/governor.h"

struct capture_hooks {
    /* The owner brings its part of the books up to date. */
    void (*update_books)(void *context, struct books *books);
    void *context;
};

struct capture {
    const struct settings *settings;
    const struct budget *budget;
    struct capture_hooks hooks;
    struct courier_link *link;
    struct cpu_rings rings;
    struct pipeline pipeline;
    struct counters counters;
    struct bpf_watch bpf;
    struct governor governor;
    struct shipper shipper;
    struct written_tables written;
    struct utsname names;
    bool drained; /* the run is ending, and the CPU limit with it */
    int64_t read_ns;
    int64_t sealed_ns;
    int64_t tend_ns;
    uint64_t symbol_batches_lost;
    uint64_t program_batches_lost;
};

void capture_init(struct capture *capture, struct arena *arena, const struct settings *settings,
                  const struct budget *budget, struct capture_hooks hooks);

/* Enters in the budget's parts what a capture of its capacities allocates, and returns the sum. */
size_t capture_measure(const struct settings *settings, struct budget *budget);

/* Enables every event. Its descriptors wake the epoll set with a tag of 0. */
int capture_start(struct capture *capture, struct courier_link *link, int epoll_fd, struct error *error);
void capture_announce(const struct capture *capture);

/* After such a wake-up: whether a round is called for now. Otherwise one is due this long after the last. */
bool capture_worth_reading(struct capture *capture);
int64_t capture_round_ns(const struct capture *capture);

/* One round. `sealing` says that capture_seal is about to follow. */
void capture_read(struct capture *capture, int64_t now_ns, bool sealing);
/* After a round and before a seal. The kernel reports a loss only with the next sample, and it belongs in the
 * profile that has its time. Returns the time up to which the rings are then read. */
int64_t capture_await_losses(struct capture *capture, int64_t now_ns);
void capture_seal(struct capture *capture, int64_t now_ns);

/* Sends a step of a table that has been asked for, if it may now. Returns whether it did. */
bool capture_ship(struct capture *capture);

/* What the kernel holds for the agent: rings and BPF maps. */
uint64_t capture_kernel_bytes(const struct capture *capture);

/* The end of a run: drain, seal at the time that this returns, stop, deliver, close. */
int64_t capture_drain(struct capture *capture);
void capture_stop(struct capture *capture);
void capture_close(struct capture *capture);
