/* Hands each call to the kind of store that is open. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/rollup/rollup.h"
#include "collector/store/backend.h"
#include "common/clock.h"
#include "common/hash.h"

int store_open(struct store **store, const struct store_place *place, enum store_mode mode,
               struct error *error)
{
    return mode != STORE_TEMPORARY && place->clickhouse
               ? clickhouse_open(store, place->clickhouse, mode, error)
               : database_open(store, place, mode, error);
}

void store_close(struct store *store)
{
    if (store)
        store->backend->close(store);
}

void store_fail(struct store *store, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (!store->failed)
        vsnprintf(store->error.text, sizeof(store->error.text), format, values);
    va_end(values);
    store->failed = true;
}

int store_result(struct store *store, struct error *error)
{
    if (!store->failed)
        return 0;
    store->failed = false;
    *error = store->error;
    return -EIO;
}

uint64_t store_use_key(WireBytes build_id)
{
    return hash_bytes(0, build_id.data, build_id.len);
}

struct stretch stretch_of(const struct store_batch *batch)
{
    const struct batch_header *header = &batch->header;
    return (struct stretch){
        .first = (int64_t)header->sequence,
        .sequence = (int64_t)header->sequence,
        .checksum = header->checksum,
        .start_ns = batch->start_ns,
        .opens_ns = batch->start_ns,
        .end_ns = batch->end_ns,
        .dated_ns = batch->time_uncertain ? clock_ns(CLOCK_REALTIME) : batch->end_ns,
        .time_uncertain = batch->time_uncertain,
        .items = header->items,
        .items_total = (int64_t)header->items_total,
        .bytes = (int64_t)batch_bytes(header),
    };
}

int store_begin_write(struct store *store, struct error *error)
{
    store->backend->begin_write(store);
    return store_result(store, error);
}

int store_end_write(struct store *store, int result, struct error *error)
{
    store->backend->end_write(store, result == 0);
    return result == 0 ? store_result(store, error) : result;
}

void store_expect(struct store *store, const struct batch_header *header)
{
    if (store->backend->expect)
        store->backend->expect(store, header);
}

int store_put(struct store *store, const struct store_batch *batches, size_t count, struct error *error)
{
    int stored = store->backend->put(store, batches, count);
    if (store_result(store, error) < 0)
        return -EIO;
    if (stored < 0)
        error_write(error, "a different batch is already stored with this device, run, class and sequence");
    return stored;
}

void store_begin_read(struct store *store)
{
    store->backend->begin_read(store);
}

int store_end_read(struct store *store, struct error *error)
{
    store->backend->end_read(store);
    return store_result(store, error);
}

void store_runs(struct store *store, const struct store_selection *selection, store_run_visitor *visit,
                void *context)
{
    store->backend->runs(store, selection, visit, context);
}

void store_batches(struct store *store, const struct store_run *run, enum batch_class class,
                   const struct store_selection *selection, store_batch_visitor *visit, void *context)
{
    store->backend->batches(store, run, class, selection, visit, context);
}

void store_batch(struct store *store, const struct store_run *run, enum batch_class class, int64_t sequence,
                 store_batch_visitor *visit, void *context)
{
    if (sequence >= 0)
        store->backend->batch(store, run, class, sequence, visit, context);
}

struct store_extent store_profiles(struct store *store, const struct store_selection *selection,
                                   struct store_cut cut, store_profile_visitor *visit, void *context)
{
    return store->backend->profiles(store, selection, cut, visit, context);
}

void store_spans(struct store *store, const struct store_selection *selection, store_span_visitor *visit,
                 void *context)
{
    store->backend->spans(store, selection, visit, context);
}

struct store_tally store_tally(struct store *store, const struct store_run *run, enum batch_class class,
                               const struct store_selection *selection)
{
    return store->backend->tally(store, run, class, selection);
}

int64_t store_items_between(struct store *store, const struct store_run *run, enum batch_class class,
                            int64_t after, int64_t last)
{
    return after < last ? store->backend->items_between(store, run, class, after, last) : 0;
}

int store_table_source(struct store *store, WireBytes build_id)
{
    return store->backend->table(store, build_id).source;
}

uint64_t store_table_key(struct store *store, WireBytes build_id)
{
    struct table_summary table = store->backend->table(store, build_id);
    return table.source ? hash_bytes(table.digest, build_id.data, build_id.len) | 1 : 0;
}

void store_table_chunks(struct store *store, WireBytes build_id, store_batch_visitor *visit, void *context)
{
    store->backend->table_chunks(store, build_id, visit, context);
}

int64_t store_bytes(struct store *store)
{
    return store->backend->bytes(store);
}

int store_tidy(struct store *store, const struct store_policy *policy, int64_t now_ns,
               struct store_tidied *tidied, struct error *error)
{
    bool more = store->backend->tidy(store, policy, now_ns, tidied);
    return store_result(store, error) < 0 ? -EIO : more;
}

bool visit_parts(WireBytes body, int64_t end_ns, bool time_uncertain, store_batch_visitor *visit,
                 void *context)
{
    struct stored_batch part = {.bytes = body.data, .end_ns = end_ns, .time_uncertain = time_uncertain};
    for (size_t left = body.len; left; left -= part.size, part.bytes += part.size) {
        part.size = rollup_part_bytes(part.bytes, left);
        if (!visit(context, &part))
            return false;
    }
    return true;
}

struct relay {
    const char *device;
    store_profile_visitor *visit;
    void *context;
};

static bool relay_part(void *context, const WireProfile *part, int64_t time_ns)
{
    const struct relay *relay = context;
    return relay->visit(relay->context, &(struct stored_profile){part, relay->device, time_ns});
}

bool visit_merge(struct profile_merge *merge, const char *device, store_profile_visitor *visit, void *context)
{
    bool more = profile_merge_parts(merge, relay_part, &(struct relay){device, visit, context});
    profile_merge_free(merge);
    return more;
}

static int compare_spans(const void *left, const void *right)
{
    const struct store_span *a = left;
    const struct store_span *b = right;
    return a->end_ns != b->end_ns ? ORDER(a->end_ns, b->end_ns) : ORDER(a->start_ns, b->start_ns);
}

bool visit_union(struct buffer *spans, int64_t grain_ns, const char *device, const char *event,
                 store_span_visitor *visit, void *context)
{
    struct store_span *items = BUFFER_ITEMS(spans, struct store_span);
    size_t count = BUFFER_COUNT(spans, struct store_span);
    if (count)
        qsort(items, count, sizeof(*items), compare_spans);
    for (size_t i = 0; i < count;) {
        struct store_span span = {
            device, event, GREATER(items[i].start_ns, i ? items[i - 1].end_ns : INT64_MIN), items[i].end_ns};
        for (i++; i < count && items[i].start_ns <= span.end_ns &&
                  time_floor(items[i].end_ns, grain_ns) == time_floor(span.end_ns, grain_ns);
             i++)
            span.end_ns = items[i].end_ns;
        if (!visit(context, &span))
            return false;
    }
    return true;
}
