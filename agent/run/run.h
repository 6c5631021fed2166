/* The sampler process of `perfmote run`: a session whose sink is the courier, and which answers `status`. It
 * never touches the network. SIGTERM or SIGINT ends the run, and SIGUSR1 cuts the final flush short; the
 * caller blocks them. */
#pragma once

#include "agent/courier/ledger.h"
#include "agent/linux/limitations.h"
#include "agent/run/state_dir.h"
#include "agent/session/budget.h"

enum {
    EXIT_WORKER_DIED = 75 /* only the supervisor sees it */
};

struct sampler_setup {
    struct settings *settings;
    const struct budget *budget;
    const struct state_dir *state; /* only the socket is open here */
    int changes_fd;                /* brings a struct live_settings on SIGHUP */
};

/* Takes a sampler_setup, and returns an exit status. */
int sampler_run(void *setup, int socket, const struct ledger *ledger);

/* Adds what this box keeps a run from doing, beyond what its sources find. */
void sampler_probe(const struct settings *settings, struct limitations *limitations);
