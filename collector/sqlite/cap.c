#include "collector/sqlite/cap.h"

#include "collector/store/retention.h"

#define HOUR_NS (3600 * NS_PER_S)

enum {
    CAP_TO_MARGIN = 8,
    NODE_BYTES = 150, /* with its entries in the indexes */
};

bool cap_allows_rolling(const struct tidying *tidying)
{
    struct database *store = tidying->store;
    int64_t max_bytes = (int64_t)tidying->policy->max_bytes;
    if (!max_bytes)
        return true;
    int64_t bytes = database_bytes(&store->base);
    store->least_bytes = store->least_bytes ? LESSER(store->least_bytes, bytes) : bytes;
    return bytes - max_bytes / CAP_TO_MARGIN <= GREATER(store->least_bytes, max_bytes);
}

/* What only the measurements that have gone needed. All but the first read many rows, and are done once for
 * each hour that goes. */
static bool drop_leftovers(const struct tidying *tidying)
{
    int64_t *tables = &tidying->tidied->tables;
    int64_t idle_ns = tidying->now_ns - TABLE_LEAD_NS;
    int64_t oldest_ns = LESSER(tidying_oldest_ns(tidying, BATCH_MEASUREMENTS), idle_ns);
    if (chore_work(tidying, chore_drop_unused_tables, idle_ns, tables))
        return true;
    if (tidying->store->cleared_ns == time_floor(oldest_ns, HOUR_NS))
        return false;
    bool more = chore_work(tidying, chore_drop_unfinished_tables, idle_ns, tables) ||
                chore_work(tidying, chore_expire_symbol_batches, oldest_ns, NULL) ||
                chore_work(tidying, chore_drop_empty_runs, oldest_ns, NULL);
    if (!more)
        tidying->store->cleared_ns = time_floor(oldest_ns, HOUR_NS);
    return more;
}

/* One write goes no further than where a table, or an hour's leftovers, may come free. */
static bool evict_measurements(const struct tidying *tidying, int64_t before_ns)
{
    struct database *store = tidying->store;
    int64_t oldest_ns = tidying_oldest_ns(tidying, BATCH_MEASUREMENTS);
    if (oldest_ns >= before_ns)
        return false;
    int64_t hour_end_ns = time_floor(oldest_ns, HOUR_NS) + HOUR_NS;
    int64_t use_end_ns = database_number(
        store,
        database_query(store,
                       "SELECT min(uses.dated_ns) + ?2 FROM tables CROSS JOIN uses ON key = use_key"
                       " WHERE uses.class = 0 AND uses.dated_ns >= ?1",
                       "ii", time_floor(oldest_ns, USE_UNIT_NS), USE_UNIT_NS),
        INT64_MAX);
    return chore_work(tidying, chore_expire_measurements, LESSER(before_ns, LESSER(hour_end_ns, use_end_ns)),
                      &tidying->tidied->evicted);
}

/* From when measurements count as the newest. A date that is still to come does not count. */
static int64_t newest_from_ns(const struct tidying *tidying)
{
    return DATABASE_RUN(tidying->store,
                        "SELECT max(dated_ns) FROM nodes INDEXED BY roots_by_age"
                        " WHERE class = 0 AND parent = 0 AND first >= 0 AND dated_ns <= ?",
                        "i", tidying->now_ns) -
           HOUR_NS;
}

static bool audit_crowds_samples_out(const struct tidying *tidying)
{
    int64_t bytes =
        DATABASE_RUN(tidying->store,
                     "SELECT (SELECT total(body_bytes + ?1) FROM nodes INDEXED BY roots_by_age"
                     "  WHERE class > 0 AND parent = 0 AND first >= 0) +"
                     " (SELECT total(length(bytes)) FROM tables CROSS JOIN chunks ON owner = tables.id"
                     "  WHERE class = ?2)",
                     "ii", (int64_t)NODE_BYTES, (int64_t)BATCH_PROGRAMS);
    return (uint64_t)bytes > tidying->policy->max_bytes / 2;
}

static bool evict_audit(const struct tidying *tidying)
{
    int64_t oldest_ns = tidying_oldest_ns(tidying, BATCH_EVENTS);
    int64_t before_ns = oldest_ns == INT64_MAX ? INT64_MAX : time_floor(oldest_ns, HOUR_NS) + HOUR_NS;
    return chore_work(tidying, chore_expire_audit, before_ns, &tidying->tidied->audit_evicted);
}

static bool evict(const struct tidying *tidying)
{
    int64_t *tables = &tidying->tidied->tables;
    return drop_leftovers(tidying) || evict_measurements(tidying, newest_from_ns(tidying)) ||
           chore_work(tidying, chore_drop_unfinished_tables, INT64_MAX, tables) ||
           chore_work(tidying, chore_drop_unused_tables, INT64_MAX, tables) ||
           chore_work(tidying, chore_drop_empty_runs, INT64_MAX, NULL) ||
           (audit_crowds_samples_out(tidying) && evict_audit(tidying)) ||
           evict_measurements(tidying, INT64_MAX) || evict_audit(tidying);
}

bool cap_make_room(const struct tidying *tidying, bool rolling)
{
    struct tidying for_cap = *tidying;
    for_cap.for_cap = true;
    if (!tidying_is_over_cap(tidying))
        return false;
    return chore_work(&for_cap, chore_thin, INT64_MAX, &tidying->tidied->thinned) ||
           (!rolling && evict(&for_cap));
}
