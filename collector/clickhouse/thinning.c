/* The days that lose their detail. A partition is dropped whole, and no lock keeps writers out of it, so:
 *
 * A keeper enters the day in `thinned`, then gives each of its even batches a place in `hours`, and then
 * drops them. A writer inserts, and then reads `thinned`. If its day is not there, the keeper has yet to
 * look, and will find the batch. Otherwise the write fails, and the batch is stored as odd when it comes
 * again. */
#include "collector/clickhouse/upkeep.h"

void clickhouse_forget_thinned(struct store *base)
{
    clickhouse_of(base)->knows_thinned = false;
}

bool clickhouse_is_thinned(struct clickhouse *store, int64_t day)
{
    if (!store->knows_thinned) {
        struct buffer answer = {0};
        struct cursor rows = clickhouse_query(store, &answer, "SELECT DISTINCT day FROM #.thinned@");
        while (clickhouse_more(store, &rows))
            store->thinned[cursor_u16(&rows)] = true;
        store->knows_thinned = !store->base.failed;
        buffer_free(&answer);
    }
    return store->thinned[(uint16_t)day];
}

struct buffer clickhouse_detailed_days(struct clickhouse *store)
{
    struct buffer days = {0};
    clickhouse_query(store, &days,
                     "SELECT toInt64(toUInt16(day)) AS number, minIf(time_ns, kind = 1) + "
                     "toInt64(countIf(kind = 1) = 0) * ?i, minIf(time_ns, kind = 2) FROM ("
                     " SELECT day, toInt64(0) AS time_ns, 0 AS kind FROM #.batches@ WHERE audit = 0 AND odd "
                     "= 0 GROUP BY day UNION ALL"
                     " SELECT day, min(made_ns) AS time_ns, 1 AS kind FROM #.hours@ GROUP BY day UNION ALL"
                     " SELECT day, min(since_ns) AS time_ns, 2 AS kind FROM #.thinned@ GROUP BY day)"
                     " GROUP BY number HAVING min(kind) = 0 ORDER BY number",
                     INT64_MAX);
    return days;
}

void clickhouse_thin(struct clickhouse *store, int64_t day, int64_t now_ns)
{
    struct buffer row = {0};
    ROW_PUT(&row, uint16_t, day);
    ROW_PUT(&row, int64_t, now_ns);
    clickhouse_insert(store, "thinned", &row);
    clickhouse_forget_thinned(&store->base);
    buffer_free(&row);
}
