/* `query health`: reconciles the totals that batches carry with what the store holds.
 *
 * A range's totals are those of its last batch, less those of the stored batch before it. What was sealed and
 * is not stored is missing. The box's own reasons explain as much of that as they can, and no more: a batch
 * that the box gave up on may have arrived after all. */
#include "collector/base/box_text.h"
#include "collector/base/json_fields.h"
#include "collector/query/query.h"
#include "common/clock.h"

/* A run that has been silent for this long, and three of its intervals, is taken to have ended. */
#define SILENCE_NS (60 * NS_PER_S)
#define COUNT_MAX (UINT64_C(1) << 48)

enum {
    REASONS_MAX = 64 /* and bytes in each */
};

/* Of samples, or of events. */
struct flow {
    int64_t seen;
    int64_t sealed;
    json_t *unsealed_drops; /* reason to count */
    json_t *sealed_drops;
    json_t *earlier_drops; /* from the spools of earlier runs */
};

struct totals {
    struct query *query;
    struct flow samples;
    struct flow events;
    json_t *stacks_truncated;
    WireHealth numbers; /* without its lists */
    int64_t batches_sealed[BATCH_CLASSES];
};

struct reconciliation {
    struct query *query;
    json_t *rows;
};

/* Of a list that ingest does not check. */
static json_t *read_reasons(WireDrop *const *list, size_t count)
{
    json_t *reasons = json_object();
    struct buffer reason = {0};
    for (size_t i = 0; i < LESSER(count, REASONS_MAX); i++) {
        WireBytes name = wire_bytes(list[i]->reason.data, LESSER(list[i]->reason.len, REASONS_MAX));
        field_add(reasons, box_text(&reason, name), (int64_t)LESSER(list[i]->count, COUNT_MAX));
    }
    buffer_free(&reason);
    return reasons;
}

static struct flow read_flow(uint64_t seen, WireDrop *const *drops, size_t count, WireDrop *const *earlier,
                             size_t earlier_count)
{
    struct flow flow = {(int64_t)seen, (int64_t)seen, json_object(), json_object(),
                        read_reasons(earlier, earlier_count)};
    struct buffer reason = {0};
    for (size_t i = 0; i < count; i++) {
        field_add(drops[i]->sealed ? flow.sealed_drops : flow.unsealed_drops,
                  box_text(&reason, drops[i]->reason), (int64_t)drops[i]->count);
        flow.sealed -= drops[i]->sealed ? 0 : (int64_t)drops[i]->count;
    }
    buffer_free(&reason);
    return flow;
}

static bool read_totals(void *context, const struct stored_batch *stored)
{
    struct totals *totals = context;
    const WireBatch *body = query_unpack(totals->query, stored);
    if (body) {
        const WireHealth *health = body->health;
        totals->samples = read_flow(health->samples_seen, health->samples_dropped, health->n_samples_dropped,
                                    health->earlier_samples_dropped, health->n_earlier_samples_dropped);
        totals->events = read_flow(health->events_seen, health->events_dropped, health->n_events_dropped,
                                   health->earlier_events_dropped, health->n_earlier_events_dropped);
        totals->stacks_truncated = read_reasons(health->stacks_truncated, health->n_stacks_truncated);
        totals->numbers = *health;
        for (size_t i = 0; i < LESSER(health->n_batches_sealed, BATCH_CLASSES); i++)
            totals->batches_sealed[i] = (int64_t)LESSER(health->batches_sealed[i], COUNT_MAX);
    }
    return false;
}

static void free_totals(struct totals *totals)
{
    json_decref(totals->stacks_truncated);
    json_decref(totals->samples.unsealed_drops);
    json_decref(totals->samples.sealed_drops);
    json_decref(totals->samples.earlier_drops);
    json_decref(totals->events.earlier_drops);
    json_decref(totals->events.unsealed_drops);
    json_decref(totals->events.sealed_drops);
}

/* Enters each reason's growth, as far as `most` reaches, and returns the sum. */
static int64_t enter_drops(json_t *reasons, json_t *last, const json_t *before, int64_t most)
{
    int64_t sum = 0;
    const char *reason;
    json_t *count;
    json_object_foreach (last, reason, count) {
        int64_t growth = LESSER(json_integer_value(count) - field_number(before, reason), most - sum);
        if (growth > 0)
            field_add(reasons, reason, growth);
        sum += GREATER(growth, 0);
    }
    return sum;
}

/* Returns how many were dropped. */
static int64_t reconcile(json_t *reasons, const struct flow *last, const struct flow *before, int64_t stored)
{
    int64_t missing = GREATER(last->sealed - before->sealed - stored, 0);
    int64_t explained = enter_drops(reasons, last->sealed_drops, before->sealed_drops, missing);
    if (explained < missing)
        field_add(reasons, "batch_missing", missing - explained);
    return missing + enter_drops(reasons, last->unsealed_drops, before->unsealed_drops, INT64_MAX);
}

/* Batches of other classes that were sealed after the last that is stored. They are put at the run's end. */
static int64_t missing_tails(struct query *query, const struct store_run *run, const struct totals *last)
{
    const struct store_selection whole = {.from_ns = run->first_ns, .to_ns = run->last_ns + 1};
    int64_t missing = 0;
    if (query->request->selection.to_ns <= run->last_ns)
        return 0;
    for (int class = 0; class < BATCH_CLASSES; class ++) {
        if (class == BATCH_MEASUREMENTS || !last->batches_sealed[class])
            continue;
        struct store_tally tally = store_tally(query->querier->store, run, class, &whole);
        missing += GREATER(last->batches_sealed[class] - (tally.last + 1), 0);
    }
    return missing;
}

static void set_number(json_t *row, const char *key, uint64_t value)
{
    json_object_set_new(row, key, json_integer((json_int_t)value));
}

/* A replay measures none of these, and they then stay null. */
static void enter_costs(json_t *row, const WireHealth *last, const WireHealth *before)
{
    if (last->cpu_ns)
        field_add(row, "cpu_ns", (int64_t)(last->cpu_ns - before->cpu_ns));
    if (last->memory_budget_bytes)
        set_number(row, "memory_budget_bytes", last->memory_budget_bytes);
    if ((int64_t)last->memory_peak_bytes > field_number(row, "memory_peak_bytes"))
        set_number(row, "memory_peak_bytes", last->memory_peak_bytes);
    set_number(row, "rate_divisor", GREATER(last->rate_divisor, 1));
    field_add(row, "rate_lowered_ns", (int64_t)(last->rate_lowered_ns - before->rate_lowered_ns));
    field_add(row, "sideband_rationed_ns",
              (int64_t)(last->sideband_rationed_ns - before->sideband_rationed_ns));
}

static void enter_spool(json_t *row, const struct totals *last, const struct totals *before)
{
    set_number(row, "spool_bytes", LESSER(last->numbers.spool_bytes, COUNT_MAX));
    field_add(row, "spool_damaged", (int64_t)(last->numbers.spool_damaged - before->numbers.spool_damaged));
    field_add(row, "spool_evicted", (int64_t)(last->numbers.spool_evicted - before->numbers.spool_evicted));
    enter_drops(json_object_get(row, "earlier_samples_dropped"), last->samples.earlier_drops,
                before->samples.earlier_drops, INT64_MAX);
    enter_drops(json_object_get(row, "earlier_events_dropped"), last->events.earlier_drops,
                before->events.earlier_drops, INT64_MAX);
}

/* A run cannot know what became of its spool after it ended, so later runs give the reasons for its gaps. */
static void explain_gaps(json_t *reasons, json_t *earlier_drops)
{
    int64_t missing = field_number(reasons, "batch_missing");
    missing -= enter_drops(reasons, earlier_drops, NULL, missing);
    if (missing)
        set_number(reasons, "batch_missing", (uint64_t)missing);
    else
        json_object_del(reasons, "batch_missing");
}

static void enter_totals(json_t *row, struct query *query, const struct store_run *run,
                         const struct store_tally *tally)
{
    struct store *store = query->querier->store;
    struct totals last = {.query = query};
    struct totals before = {.query = query};
    store_batch(store, run, BATCH_MEASUREMENTS, tally->last, read_totals, &last);
    store_batch(store, run, BATCH_MEASUREMENTS, tally->previous, read_totals, &before);

    field_add(row, "samples_seen", last.samples.seen - before.samples.seen);
    field_add(row, "samples_stored", tally->items);
    field_add(row, "samples_dropped",
              reconcile(json_object_get(row, "dropped"), &last.samples, &before.samples, tally->items));
    int64_t events = store_items_between(store, run, BATCH_EVENTS, before.events.sealed, last.events.sealed);
    field_add(row, "events_seen", last.events.seen - before.events.seen);
    field_add(row, "events_stored", events);
    field_add(row, "events_dropped",
              reconcile(json_object_get(row, "events_dropped_by"), &last.events, &before.events, events));

    field_add(row, "samples_unattributed",
              (int64_t)(last.numbers.samples_unattributed - before.numbers.samples_unattributed));
    enter_drops(json_object_get(row, "stacks_truncated"), last.stacks_truncated, before.stacks_truncated,
                INT64_MAX);
    field_add(row, "sideband_lost", (int64_t)(last.numbers.sideband_lost - before.numbers.sideband_lost));
    field_add(row, "throttles", (int64_t)(last.numbers.throttles - before.numbers.throttles));
    field_add(row, "batches_missing", missing_tails(query, run, &last));
    enter_costs(row, &last.numbers, &before.numbers);
    enter_spool(row, &last, &before);
    free_totals(&last);
    free_totals(&before);
}

static json_t *row_for(json_t *rows, const char *device)
{
    json_t *row = json_array_get(rows, json_array_size(rows) - 1);
    if (row && strcmp(field_text(row, "device"), device) == 0)
        return row;
    row = json_pack("{ss si si si s{} si si si si sn sn sn si si si si si si s{} si si si}", "device", device,
                    "samples_seen", 0, "samples_stored", 0, "samples_dropped", 0, "dropped", "batches", 0,
                    "batches_missing", 0, "bytes", 0, "symbol_bytes", 0, "memory_budget_bytes",
                    "memory_peak_bytes", "cpu_ns", "samples_unattributed", 0, "sideband_lost", 0, "throttles",
                    0, "events_seen", 0, "events_stored", 0, "events_dropped", 0, "events_dropped_by", "runs",
                    0, "runs_live", 0, "runs_unclean", 0);
    json_object_update_new(row, json_pack("{si si si si si si s{} s{} s{}}", "rate_divisor", 1,
                                          "rate_lowered_ns", 0, "sideband_rationed_ns", 0, "spool_bytes", 0,
                                          "spool_damaged", 0, "spool_evicted", 0, "earlier_samples_dropped",
                                          "earlier_events_dropped", "stacks_truncated"));
    json_array_append_new(rows, row);
    return row;
}

static bool add_run(void *context, const struct store_run *run)
{
    struct reconciliation *reconciliation = context;
    struct query *query = reconciliation->query;
    json_t *row = row_for(reconciliation->rows, run->device);
    for (int class = 0; class < BATCH_CLASSES; class ++) {
        struct store_tally tally = store_tally(query->querier->store, run, class, &query->request->selection);
        if (!tally.batches)
            continue;
        field_add(row, "batches", tally.batches);
        field_add(row, "batches_missing", tally.last - tally.previous - tally.batches);
        field_add(row, "bytes", tally.bytes);
        bool table = batch_is_table(&(struct batch_header){.class = (uint8_t) class});
        field_add(row, "symbol_bytes", table ? tally.bytes : 0);
        if (class == BATCH_MEASUREMENTS)
            enter_totals(row, query, run, &tally);
    }
    bool heard = clock_ns(CLOCK_REALTIME) - run->received_ns < SILENCE_NS + 3 * run->longest_span_ns;
    field_add(row, "runs", 1);
    if (!run->closed)
        field_add(row, run->received_ns && heard && !run->superseded ? "runs_live" : "runs_unclean", 1);
    return query->result == 0;
}

json_t *query_health_rows(struct query *query)
{
    struct reconciliation reconciliation = {query, json_array()};
    store_runs(query->querier->store, &query->request->selection, add_run, &reconciliation);
    for (size_t i = 0; i < json_array_size(reconciliation.rows); i++) {
        json_t *row = json_array_get(reconciliation.rows, i);
        explain_gaps(json_object_get(row, "dropped"), json_object_get(row, "earlier_samples_dropped"));
        explain_gaps(json_object_get(row, "events_dropped_by"),
                     json_object_get(row, "earlier_events_dropped"));
    }
    return reconciliation.rows;
}

int64_t query_samples_dropped(struct query *query)
{
    json_t *rows = query_health_rows(query);
    uint64_t dropped = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        dropped += (uint64_t)field_number(json_array_get(rows, i), "samples_dropped");
    json_decref(rows);
    return (int64_t)dropped;
}

void query_health(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"SEEN", "samples_seen"},
        {"STORED", "samples_stored"},
        {"DROPPED", "samples_dropped"},
        {"BATCHES", "batches"},
        {"MISSING", "batches_missing"},
        {"BYTES", "bytes"},
        {"MEMORY", "memory_peak_bytes"},
        {"BUDGET", "memory_budget_bytes"},
        {"CPU", "cpu_ns"},
        {"SLOWED", "rate_lowered_ns"},
        {"SPOOL", "spool_bytes"},
        {"DAMAGED", "spool_damaged"},
        {"RUNS", "runs"},
        {"UNCLEAN", "runs_unclean"},
        {"STACKS TRUNCATED", "stacks_truncated"},
        {"WHY DROPPED", "dropped"},
        {0},
    };
    json_t *rows = query_health_rows(query);
    query_write_rows(query, rows, columns, "No device matches.");
}
