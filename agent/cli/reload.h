/* The supervisor's hold on what can change during a run: it loads that at the start and on SIGHUP, and hands
 * it to the children. A reload is applied whole, or not at all. */
#pragma once

#include "agent/config/settings.h"
#include "agent/courier/ledger.h"

struct reload {
    struct live_settings live; /* as last reloaded, for a sampler that is started again */
    bool has_changed;
    int argc;
    char **argv;
    struct route *route; /* the one in force */
    int routes;          /* to the courier */
    int changes_fd;      /* to the sampler */
};

/* Loads the first route. The descriptors are left at -1, for the caller to set. */
int reload_begin(struct reload *reload, const struct settings *settings, struct error *error);

/* Logs the outcome. `running` is what the run was started with. `ledger` is NULL while nothing is sampled. */
void reload_run(struct reload *reload, const struct settings *running, const struct ledger *ledger);
