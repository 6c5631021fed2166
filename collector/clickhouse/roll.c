/* Makes the roll-ups in `hours`, on the server that has their batches.
 *
 * Keepers share no lock, so whether two batches are summed together depends on those two alone, and a roll-up
 * is always made anew from all its batches. One that a keeper makes after a late batch then holds those that
 * were made before it, and never a part of one. */
#include <stdlib.h>

#include "collector/clickhouse/row.h"
#include "collector/clickhouse/upkeep.h"
#include "collector/rollup/rollup.h"
#include "common/log.h"

#define SUMMED_BYTES_MAX (256 * MIB)
#define PENDING_BYTES_MAX (16 * MIB)
#define EVEN_BATCHES "#.batches_local WHERE audit = 0 AND odd = 0"

enum {
    BATCHES_MAX = 4096, /* a roll-up does not span a multiple of it */
    CHORES_AT_ONCE = 16,
};

struct batch_row {
    struct row row;
    size_t coverage_at;
    size_t coverage_size;
};

struct roller {
    struct clickhouse *store;
    int64_t now_ns;
    struct rollup rollup;
    struct buffer made; /* rows of `hours` */
    int64_t count;
    /* Of the chore in hand. */
    struct roll_chore chore;
    WireBytes run;
    WireBytes host;
    struct buffer batches;
    struct buffer coverage;
    struct buffer held; /* the first and the last sequence number of each roll-up that there is */
};

static void add_chores(struct clickhouse *store, struct cursor rows, bool is_rescue)
{
    while (clickhouse_more(store, &rows)) {
        WireBytes name = row_bytes(&rows);
        struct roll_chore chore = {store->current,
                                   dictionary_add(&store->round.names, name.data, name.len, NULL),
                                   .is_rescue = is_rescue};
        chore.from_ns = row_number(&rows) * CLICKHOUSE_HOUR_NS;
        chore.to_ns = (row_number(&rows) + 1) * CLICKHOUSE_HOUR_NS;
        if (name.len >= BATCH_RUN_BYTES)
            *BUFFER_PUSH(&store->round.chores, struct roll_chore) = chore;
    }
}

/* A roll-up has the version of the last batch to arrive. The order is by chance, so that keepers seldom do
 * the same chore at once. */
void clickhouse_plan_rolling(struct clickhouse *store, int64_t settled_ns)
{
    struct buffer answer = {0};
    FOR_EACH_SERVER(store)
    add_chores(
        store,
        clickhouse_query(
            store, &answer,
            "SELECT concat(run, device), min(hour), max(hour) FROM (SELECT device, run, day, hour FROM ("
            "  SELECT device, run, day, intDiv(end_ns, ?i) AS hour, min(version) AS arrived, toUInt64(?u) AS "
            "summed"
            "   FROM " EVEN_BATCHES " AND end_ns < ?i GROUP BY device, run, day, hour UNION ALL"
            "  SELECT device, run, day, intDiv(end_ns, ?i) AS hour, toUInt64(?u) AS arrived, min(version) AS "
            "summed"
            "   FROM #.hours_local WHERE day IN (SELECT DISTINCT day FROM " EVEN_BATCHES
            ") GROUP BY device, run, day, hour)"
            " GROUP BY device, run, day, hour HAVING min(arrived) < min(summed) AND min(arrived) >= ?i)"
            " GROUP BY device, run, day ORDER BY rand()",
            CLICKHOUSE_HOUR_NS, UINT64_MAX, time_floor(settled_ns, CLICKHOUSE_HOUR_NS), CLICKHOUSE_HOUR_NS,
            UINT64_MAX, INT64_MAX - settled_ns),
        false);
    buffer_free(&answer);
}

void clickhouse_plan_rescue(struct clickhouse *store, int64_t day)
{
    struct buffer answer = {0};
    FOR_EACH_SERVER(store)
    add_chores(store,
               clickhouse_query(store, &answer,
                                "SELECT concat(run, device), toInt64(?i), toInt64(?i) FROM " EVEN_BATCHES
                                " AND day = toDate(?i) GROUP BY device, run",
                                24 * day, 24 * day + 23, day),
               true);
    buffer_free(&answer);
}

/* With an hour on either side, for their neighbours. Of two copies the first to arrive counts, as for a
 * reader. */
static void read_batches(struct roller *roller)
{
    struct clickhouse *store = roller->store;
    struct buffer range = {0};
    struct buffer answer = {0};
    struct buffer scratch = {0};
    int64_t margin_ns = roller->chore.is_rescue ? 0 : CLICKHOUSE_HOUR_NS;
    clickhouse_print_range(store, &range, roller->chore.from_ns - margin_ns, roller->chore.to_ns + margin_ns);
    roller->batches.size = roller->coverage.size = 0;
    clickhouse_query(store, &roller->held,
                     "SELECT first, sequence FROM #.hours_local WHERE device = ?b AND run = ?b AND ?s",
                     roller->host, roller->run, buffer_text(&range));
    struct cursor rows =
        clickhouse_query(store, &answer,
                         "SELECT " BATCH_ROW_COLUMNS " FROM " EVEN_BATCHES
                         " AND device = ?b AND run = ?b AND ?s ORDER BY sequence, version DESC",
                         roller->host, roller->run, buffer_text(&range));
    for (struct batch_row *last = NULL; clickhouse_more(store, &rows);) {
        struct row row = {0};
        WireBytes coverage = clickhouse_read_row(store, &rows, &row, &scratch);
        if (last && last->row.stretch.sequence == row.stretch.sequence) {
            last->row.place = row.place;
            continue;
        }
        *(last = BUFFER_PUSH(&roller->batches, struct batch_row)) =
            (struct batch_row){row, roller->coverage.size, coverage.len};
        buffer_append(&roller->coverage, coverage.data, coverage.len);
    }
    buffer_free(&range);
    buffer_free(&answer);
    buffer_free(&scratch);
}

static bool is_held(const struct roller *roller, const struct stretch *stretch)
{
    const int64_t *ends = BUFFER_ITEMS(&roller->held, int64_t);
    for (size_t i = 0; i + 1 < BUFFER_COUNT(&roller->held, int64_t); i += 2)
        if (ends[i] <= stretch->first && stretch->sequence <= ends[i + 1])
            return true;
    return false;
}

/* Such a batch stays alone, since its totals tell what happened in the hole. */
static bool follows_hole(const struct batch_row *batches, size_t index)
{
    const struct stretch *own = &batches[index].row.stretch;
    const struct stretch *before = index ? &batches[index - 1].row.stretch : NULL;
    return own->sequence && !(before && before->sequence == own->sequence - 1 &&
                              llabs(own->end_ns - before->end_ns) < CLICKHOUSE_HOUR_NS);
}

/* Describes the roll-up that starts with a batch, and returns where the next does. */
static size_t gather(const struct roller *roller, size_t first, struct row *sum)
{
    const struct batch_row *batches = BUFFER_ITEMS(&roller->batches, struct batch_row);
    size_t end = first + 1;
    *sum = batches[first].row;
    if (roller->chore.is_rescue || follows_hole(batches, first))
        return end;
    for (; end < BUFFER_COUNT(&roller->batches, struct batch_row); end++) {
        const struct row *next = &batches[end].row;
        if (next->spell_key != sum->spell_key || next->stretch.sequence % BATCHES_MAX == 0 ||
            !stretch_continues(&batches[end - 1].row.stretch, &next->stretch, CLICKHOUSE_HOUR_NS))
            break;
        sum->stretch.opens_ns = end == first + 1 ? sum->stretch.end_ns : sum->stretch.opens_ns;
        stretch_extend(&sum->stretch, &next->stretch);
        sum->place = LESSER(sum->place, next->place);
    }
    return end;
}

static void put_heading(struct roller *roller, const struct row *sum)
{
    const struct stretch *stretch = &sum->stretch;
    const int64_t numbers[] = {stretch->sequence, stretch->first,  stretch->checksum, stretch->start_ns,
                               stretch->opens_ns, stretch->end_ns, stretch->items,    stretch->items_total,
                               stretch->bytes,    roller->now_ns,  sum->place};
    ROW_PUT(&roller->made, uint8_t, 0);
    ROW_PUT(&roller->made, uint8_t, ODD_OF_HOURS);
    ROW_PUT(&roller->made, uint16_t, clickhouse_day(stretch->dated_ns));
    row_put_bytes(&roller->made, roller->host);
    row_put_bytes(&roller->made, roller->run);
    ROW_PUT(&roller->made, uint8_t, BATCH_MEASUREMENTS);
    buffer_append(&roller->made, numbers, sizeof(numbers));
    ROW_PUT(&roller->made, uint8_t, stretch->time_uncertain);
}

static void put_coverage(struct roller *roller, const struct batch_row *batches, size_t count)
{
    struct coverage coverage = {0};
    struct buffer encoded = {0};
    for (size_t i = 0; i < count; i++)
        coverage_add_encoded(
            &coverage, wire_bytes(roller->coverage.bytes + batches[i].coverage_at, batches[i].coverage_size));
    coverage_encode(&coverage, &encoded);
    row_put_bytes(&roller->made, wire_bytes(encoded.bytes, encoded.size));
    coverage_free(&coverage);
    buffer_free(&encoded);
}

/* Each row is a description, the hardware and a body. False if they cannot be summed, or some have gone. */
static bool sum_bodies(struct roller *roller, struct cursor rows, const struct stretch *stretch,
                       struct buffer *out)
{
    struct error error;
    int64_t count = 0;
    int result = 0;
    rollup_begin(&roller->rollup, stretch->end_ns - stretch->start_ns);
    for (; result == 0 && clickhouse_more(roller->store, &rows); count++) {
        row_bytes(&rows);
        row_bytes(&rows);
        WireBytes body = row_bytes(&rows);
        if (stretch->first == stretch->sequence)
            buffer_append(out, body.data, body.len);
        else
            result = rollup_add(&roller->rollup, body.data, body.len, &error);
    }
    bool is_whole = count == stretch->sequence - stretch->first + 1 && !roller->store->base.failed;
    if (result == 0 && is_whole && count > 1)
        result = rollup_finish(&roller->rollup, out, &error);
    if (result < 0)
        log_warning("%lld batches are left as they are, and not rolled up: %s",
                    (long long)(stretch->sequence - stretch->first + 1), error.text);
    return result == 0 && is_whole;
}

static void make(struct roller *roller, const struct row *sum, const struct batch_row *batches, size_t count)
{
    struct buffer answer = {0};
    struct buffer body = {0};
    struct batch_header header;
    struct cursor rows = clickhouse_query(
        roller->store, &answer,
        "SELECT description, hardware, body FROM " EVEN_BATCHES
        " AND day = toDate(?i) AND device = ?b AND run = ?b AND class = 0"
        " AND sequence >= ?i AND sequence <= ?i ORDER BY sequence, version DESC LIMIT 1 BY sequence",
        clickhouse_day(sum->stretch.dated_ns), roller->host, roller->run, sum->stretch.first,
        sum->stretch.sequence);
    if (sum_bodies(roller, rows, &sum->stretch, &body)) {
        size_t head = count > 1 && batch_peek(&header, body.bytes, body.size, &(struct error){{0}}) == 0
                          ? batch_bytes(&header)
                          : body.size;
        put_heading(roller, sum);
        row_put_bytes(&roller->made, row_bytes(&rows));
        row_put_bytes(&roller->made, row_bytes(&rows));
        put_coverage(roller, batches, count);
        row_put_bytes(&roller->made, wire_bytes(buffer_text(&body), head));
        row_put_bytes(&roller->made, wire_bytes(buffer_text(&body) + head, body.size - head));
        roller->count += count > 1;
    }
    if (roller->made.size > PENDING_BYTES_MAX)
        clickhouse_insert_here(roller->store, "hours_local", &roller->made);
    buffer_free(&answer);
    buffer_free(&body);
}

static void do_chore(struct roller *roller)
{
    const struct roll_chore *chore = &roller->chore;
    const struct dictionary *names = &roller->store->round.names;
    const uint8_t *name = dictionary_key(names, chore->name);
    roller->run = wire_bytes(name, BATCH_RUN_BYTES);
    roller->host =
        wire_bytes(name + BATCH_RUN_BYTES, dictionary_key_size(names, chore->name) - BATCH_RUN_BYTES);
    read_batches(roller);
    for (size_t first = 0, end; first < BUFFER_COUNT(&roller->batches, struct batch_row); first = end) {
        struct row sum;
        end = gather(roller, first, &sum);
        if (sum.stretch.end_ns >= chore->from_ns && sum.stretch.end_ns < chore->to_ns &&
            !is_held(roller, &sum.stretch) && sum.stretch.bytes <= (int64_t)SUMMED_BYTES_MAX)
            make(roller, &sum, BUFFER_ITEMS(&roller->batches, struct batch_row) + first, end - first);
    }
}

/* They are done from the first on, so that a day's roll-ups are made before its rescue. */
int64_t clickhouse_roll(struct clickhouse *store, int64_t now_ns)
{
    struct clickhouse_round *round = &store->round;
    const struct roll_chore *chores = BUFFER_ITEMS(&round->chores, struct roll_chore);
    size_t end = LESSER(round->done + CHORES_AT_ONCE, BUFFER_COUNT(&round->chores, struct roll_chore));
    struct roller roller = {.store = store, .now_ns = now_ns};
    if (round->done == end)
        return 0;
    const struct roll_chore first = chores[round->done];
    rollup_init(&roller.rollup);
    store->pinned = true;
    store->current = first.server;
    for (; round->done < end && chores[round->done].server == first.server &&
           chores[round->done].is_rescue == first.is_rescue;
         round->done++) {
        roller.chore = chores[round->done];
        do_chore(&roller);
    }
    clickhouse_insert_here(store, "hours_local", &roller.made);
    store->pinned = false;
    rollup_free(&roller.rollup);
    buffer_free(&roller.made);
    buffer_free(&roller.batches);
    buffer_free(&roller.coverage);
    buffer_free(&roller.held);
    return store->base.failed ? 0 : roller.count;
}
