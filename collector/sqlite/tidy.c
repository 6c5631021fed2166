/* Rolls a store up, and keeps it within its retention and its cap. */
#include "collector/sqlite/cap.h"
#include "collector/store/retention.h"

#define SWEEP_EVERY_NS (60 * NS_PER_S)

/* These read whole tables of the database, so they are done seldom, and sooner only if there is no other
 * work. */
static bool sweep(const struct tidying *tidying, bool busy)
{
    const struct store_policy *policy = tidying->policy;
    int64_t now_ns = tidying->now_ns;
    int64_t *tables = &tidying->tidied->tables;
    int64_t every_ns = busy ? SWEEP_EVERY_NS : LESSER(policy->settle_ns, SWEEP_EVERY_NS);
    if (!retention_is_due(tidying->store->swept_ns, every_ns, now_ns))
        return false;
    bool more = chore_work(tidying, chore_drop_unfinished_tables,
                           now_ns - GREATER(policy->detail_ns, policy->settle_ns), tables);
    if (policy->retention_ns || policy->max_bytes) {
        int64_t runs_kept_ns = policy->audit_retention_ns ? policy->audit_retention_ns : STORE_DAY_NS;
        more |= chore_work(tidying, chore_drop_unused_tables, now_ns - TABLE_LEAD_NS, tables);
        more |= chore_work(tidying, chore_drop_empty_runs, now_ns - runs_kept_ns, NULL);
    }
    if (!more)
        tidying->store->swept_ns = now_ns;
    return more;
}

/* Looks before it takes the writers' turn. */
static bool follow_retention(const struct tidying *tidying)
{
    const struct store_policy *policy = tidying->policy;
    struct store_tidied *tidied = tidying->tidied;
    int64_t now_ns = tidying->now_ns;
    int64_t before_ns = retention_before_ns(policy, now_ns);
    int64_t measured_ns = tidying_oldest_ns(tidying, BATCH_MEASUREMENTS);
    int64_t audit_before_ns = retention_audit_before_ns(policy, now_ns, measured_ns);
    bool more = false;
    if (DATABASE_RUN(tidying->store, "SELECT 1 FROM nodes WHERE detail_ns <= ?", "i",
                     now_ns - policy->detail_ns))
        more |= chore_work(tidying, chore_thin, now_ns - policy->detail_ns, &tidied->thinned);
    if (measured_ns < before_ns)
        more |= chore_work(tidying, chore_expire_measurements, before_ns, &tidied->expired);
    for (enum batch_class class = BATCH_EVENTS; class < BATCH_CLASSES; class ++)
        if (tidying_oldest_ns(tidying, class) < audit_before_ns)
            return chore_work(tidying, chore_expire_audit, audit_before_ns, &tidied->expired) || more;
    return more;
}

/* A roll-up that finds the disk full must not stop the deleting that would make room for it. */
bool database_tidy(struct store *base, const struct store_policy *policy, int64_t now_ns,
                   struct store_tidied *tidied)
{
    struct database *store = database_of(base);
    const struct tidying tidying = {store, policy, now_ns, tidied, .for_cap = false};
    struct error rolling_error;
    if (!store->rollup)
        rollup_init(store->rollup = must_allocate(1, sizeof(*store->rollup)));
    bool more = follow_retention(&tidying);
    if (base->failed)
        return false;
    bool rolling = cap_allows_rolling(&tidying) && database_roll(store, policy, now_ns, tidied);
    bool cannot_roll = store_result(base, &rolling_error) < 0;
    rolling = rolling && !cannot_roll;
    more |= sweep(&tidying, more || rolling);
    more |= cap_make_room(&tidying, rolling);
    more |= chore_shrink(&tidying);
    if (cannot_roll && !more)
        store_fail(base, "%s", rolling_error.text);
    return more || rolling;
}
