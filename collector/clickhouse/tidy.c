/* Rolls ClickHouse's store up, and keeps it within its retention and its cap. All of that goes by whole days.
 */
#include "collector/clickhouse/upkeep.h"
#include "collector/store/retention.h"
#include "common/log.h"
#include "common/units.h"

/* In units of --settle: the time between rounds, and for which the detail of a day that is thinned stays for
 * the queries that are reading it. */
enum {
    ROUND_SETTLES = 10
};

struct tidying {
    struct clickhouse *store;
    const struct store_policy *policy;
    int64_t now_ns;
    struct store_tidied *tidied;
};

#define FOR_EACH_DAY(each, days)                                                                             \
    for (const struct detailed_day *(each) = BUFFER_ITEMS(days, struct detailed_day);                        \
         (each) &&                                                                                           \
         (each) < BUFFER_ITEMS(days, struct detailed_day) + BUFFER_COUNT(days, struct detailed_day);         \
         (each)++)

static int64_t number_of(struct clickhouse *store, const char *sql, int64_t value)
{
    struct buffer answer = {0};
    struct cursor rows = clickhouse_query(store, &answer, sql, value);
    int64_t number = rows.left ? row_number(&rows) : 0;
    buffer_free(&answer);
    return number;
}

static void follow_retention(const struct tidying *tidying)
{
    int64_t day = clickhouse_day(retention_before_ns(tidying->policy, tidying->now_ns));
    int64_t audit_day =
        clickhouse_day(retention_audit_before_ns(tidying->policy, tidying->now_ns, day * STORE_DAY_NS));
    int64_t counts[2] = {0};
    clickhouse_expire(tidying->store, day, audit_day, counts);
    tidying->tidied->expired += counts[0] + counts[1];
}

static void begin_round(const struct tidying *tidying)
{
    struct clickhouse *store = tidying->store;
    int64_t settle_ns = tidying->policy->settle_ns;
    store->round = (struct clickhouse_round){.begun_ns = tidying->now_ns, .is_open = true};
    clickhouse_forget_thinned(&store->base);
    clickhouse_plan_rolling(store, tidying->now_ns - settle_ns);
    struct buffer days = clickhouse_detailed_days(store);
    FOR_EACH_DAY(detailed, &days)
    {
        if (!detailed->thinned_ns ||
            !retention_is_due(detailed->thinned_ns, ROUND_SETTLES * settle_ns, tidying->now_ns))
            continue;
        clickhouse_plan_rescue(store, detailed->day);
        *BUFFER_PUSH(&store->round.closing, int64_t) = detailed->day;
    }
    buffer_free(&days);
}

/* The day of the oldest or the newest row of measurements, or of the other classes; or 0. */
static int64_t edge_day(struct clickhouse *store, bool is_audit, bool newest)
{
    return number_of(
        store,
        newest ? "SELECT toInt64(toUInt16(max(day))) FROM (SELECT DISTINCT day FROM #.batches@ WHERE audit = "
                 "?i AND first >= 0 UNION ALL SELECT DISTINCT day FROM #.hours@)"
        : is_audit ? "SELECT toInt64(toUInt16(min(day))) FROM #.batches@ WHERE audit = ?i AND first >= 0"
                   : "SELECT toInt64(toUInt16(min(day))) FROM (SELECT DISTINCT day FROM #.batches@ WHERE "
                     "audit = ?i AND first >= 0 UNION ALL SELECT DISTINCT day FROM #.hours@)",
        is_audit);
}

/* Takes the oldest day of measurements but the last, or else of the events that none of them counts. */
static bool evict(const struct tidying *tidying)
{
    struct clickhouse *store = tidying->store;
    int64_t today = clickhouse_day(tidying->now_ns);
    int64_t oldest = edge_day(store, false, false);
    int64_t newest = edge_day(store, false, true);
    int64_t oldest_audit = edge_day(store, true, false);
    int64_t counts[2] = {0};
    bool has_gone = false;
    if (oldest < LESSER(newest, today))
        has_gone = clickhouse_expire(store, oldest + 1, 0, counts);
    else if (oldest_audit &&
             oldest_audit <
                 (newest ? LESSER(clickhouse_day(retention_counted_from_ns(oldest * STORE_DAY_NS)), today)
                         : today))
        has_gone = clickhouse_expire(store, 0, oldest_audit + 1, counts);

    tidying->tidied->evicted += counts[0];
    tidying->tidied->audit_evicted += counts[1];
    return has_gone;
}

#define ACTIVE_BYTES "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '#'"

static bool is_over_cap(const struct tidying *tidying, bool with_detail)
{
    struct clickhouse *store = tidying->store;
    const char *sql = with_detail ? ACTIVE_BYTES
                                  : ACTIVE_BYTES
                          " AND table != 'words_local' AND NOT replaceAll(partition, ' ', '') LIKE '(0,0,%'";
    uint64_t bytes = 0;
    if (!tidying->policy->max_bytes)
        return false;
    FOR_EACH_SERVER(store)
    bytes += (uint64_t)number_of(store, sql, 0);
    return bytes > tidying->policy->max_bytes;
}

/* Returns whether it has changed anything. Over the cap, the oldest detail goes first, and nothing else
 * while some is about to. */
static bool make_room(const struct tidying *tidying)
{
    struct clickhouse *store = tidying->store;
    struct buffer days = clickhouse_detailed_days(store);
    bool lacks_room = is_over_cap(tidying, true);
    bool has_thinned = false;
    FOR_EACH_DAY(detailed, &days)
    {
        int64_t end_ns = (detailed->day + 1) * STORE_DAY_NS;
        bool is_old = GREATER(end_ns, detailed->rolled_ns) <= tidying->now_ns - tidying->policy->detail_ns;
        if (detailed->thinned_ns) {
            lacks_room = false;
        } else if (is_old || (lacks_room && end_ns <= tidying->now_ns)) {
            clickhouse_thin(store, detailed->day, tidying->now_ns);
            has_thinned = true;
            lacks_room = false;
        }
    }
    buffer_free(&days);
    if (!lacks_room)
        return has_thinned;
    /* Today's detail goes tomorrow, and is not worth any history. */
    if (is_over_cap(tidying, false) && evict(tidying))
        return true;
    if (!store->base.failed)
        log_warning("ClickHouse holds more than --max-size %s, for the sake of the newest day and the symbol "
                    "tables; raise it, or give the boxes a longer --interval",
                    units_size(tidying->policy->max_bytes).text);
    return false;
}

static void end_round(const struct tidying *tidying)
{
    struct clickhouse *store = tidying->store;
    struct clickhouse_round *round = &store->round;
    for (size_t i = 0; i < BUFFER_COUNT(&round->closing, int64_t); i++) {
        int64_t day = BUFFER_ITEMS(&round->closing, int64_t)[i];
        if (clickhouse_drop_detail(store, day))
            tidying->tidied->thinned += number_of(
                store, "SELECT count() FROM #.hours@ WHERE day = toDate(?i) AND first < sequence", day);
    }
    round->is_called_for = make_room(tidying) && !store->base.failed;
    round->is_open = false;
    buffer_free(&round->chores);
    buffer_free(&round->closing);
    dictionary_free(&round->names);
}

/* A failure ends the round, and since it sticks, nothing is then dropped. Retention has had its turn before.
 */
bool clickhouse_tidy(struct store *base, const struct store_policy *policy, int64_t now_ns,
                     struct store_tidied *tidied)
{
    struct clickhouse *store = clickhouse_of(base);
    struct clickhouse_round *round = &store->round;
    const struct tidying tidying = {store, policy, now_ns, tidied};
    if (!round->is_open && policy->retention_ns &&
        retention_is_due(store->tidied_ns, policy->settle_ns, now_ns)) {
        store->tidied_ns = now_ns;
        follow_retention(&tidying);
    }
    if (!round->is_open && !round->is_called_for &&
        !retention_is_due(round->begun_ns, ROUND_SETTLES * policy->settle_ns, now_ns))
        return false;
    if (!round->is_open)
        begin_round(&tidying);
    tidied->rollups += clickhouse_roll(store, now_ns);
    if (base->failed || round->done == BUFFER_COUNT(&round->chores, struct roll_chore))
        end_round(&tidying);
    return round->is_open || round->is_called_for;
}
