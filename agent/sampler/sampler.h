/* The sampler process: one loop that reads the rings, seals batches and answers `status`. It never touches
 * the network. SIGTERM or SIGINT ends the run, and SIGUSR1 cuts the final flush short; the caller blocks
 * them. */
#pragma once

#include "agent/sampler/capture.h"
#include "agent/sampler/state_dir.h"
#include "agent/sampler/unconfirmed_tables.h"
#include "agent/sampler/usage.h"

struct sampler_setup {
    struct settings *settings;
    const struct budget *budget;
    int socket;
    const struct ledger *ledger;
    const struct state_dir *state;
    int changes_fd; /* brings a struct live_settings on SIGHUP */
};

struct sampler {
    const struct sampler_setup *setup;
    const struct settings *settings;
    const struct budget *budget;
    struct capture capture;
    struct courier_link link;
    struct unconfirmed_tables unconfirmed;
    struct state_dir state; /* only the socket is open here */
    struct usage usage;
    struct limitations logged;
    struct books warned; /* the totals at the last warning about losses */
    int64_t warned_ns;
    int epoll_fd;
    int signal_fd;
    int64_t started_ns;
    bool stopping;
    bool abandoning;
};

/* Returns an exit status. */
int sampler_run(const struct sampler_setup *setup);

/* Does the work that has come: signals, requests for symbols, `status`. Waits for some,
 * but not past the deadline. Returns whether a ring asked to be read. */
bool sampler_serve(struct sampler *sampler, int64_t deadline_ns);
