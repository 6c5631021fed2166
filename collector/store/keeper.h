/* The thread that rolls a server's store up, and keeps it within its retention and its cap. */
#pragma once

#include "collector/store/retention.h"

struct keeper {
    struct store *store;
    struct store_policy policy;
    struct clock_watch watch;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool stopping;
};

int keeper_start(struct keeper *keeper, const struct store_place *place, const struct store_policy *policy,
                 struct error *error);
void keeper_stop(struct keeper *keeper);

/* Warns of what the cap has cost. */
void keeper_report_losses(const struct store_policy *policy, const struct store_tidied *tidied);
