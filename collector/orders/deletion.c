#include "collector/orders/deletion.h"

#include <errno.h>
#include <gnutls/crypto.h>

#include "collector/base/box_text.h"
#include "collector/base/json_fields.h"
#include "collector/base/label_flag.h"
#include "collector/base/timestamp.h"
#include "collector/export/listing.h"
#include "collector/ingest/submission.h"
#include "collector/orders/given.h"
#include "collector/orders/trail.h"
#include "collector/store/books.h"
#include "collector/store/box_names.h"
#include "collector/store/erasure.h"
#include "common/clock.h"

#define FIELD(name) offsetof(struct deletion, name)

const struct flag deletion_flags[] = {
    {"device", "NAME", "Of this box, or of all with this host name", flag_set_text, FIELD(device), false},
    {"label", "KEY=VALUE", "What was sent with this label; repeatable", label_flag_add, FIELD(labels), true},
    {"drop-tables", NULL, "Also the symbol tables that it has sent, which other boxes are then asked for",
     flag_set_switch, FIELD(drops_tables), false},
    {"yes", NULL, "Delete it. Without this, only say what would go", flag_set_switch, FIELD(is_confirmed),
     false},
    {0},
};

struct plan {
    const struct deletion *deletion;
    struct roster chosen;
    struct roster all;
    struct roster trail;
    struct erasure erasure;
    WireDeletionEvent record;
};

int deletion_check(const struct deletion *deletion, struct error *error)
{
    if (!deletion->device && !deletion->labels)
        return error_set(error, EINVAL, "say whose data, with --device NAME or --label KEY=VALUE");
    if (deletion->device && strcmp(deletion->device, STORE_TRAIL_DEVICE) == 0)
        return error_set(error, EINVAL, "that is the audit trail, which only --audit-retention shortens");
    return 0;
}

json_t *deletion_event_fields(const WireDeletionEvent *event)
{
    return json_pack(
        "{so so sI sI}", "operator", box_text_json(event->operator_name), "digest",
        box_id_json(wire_bytes(event->digest.data, LESSER(event->digest.len, WIRE_BUILD_ID_MAX))), "devices",
        (json_int_t)event->devices, "batches", (json_int_t)event->batches);
}

static void describe(struct plan *plan, struct buffer *answer)
{
    struct fleet_books books = books_read(&plan->chosen);
    for (const struct device_books *device = books.devices; device < books.devices + books.count; device++) {
        const struct health *health = &device->health;
        json_t *row =
            json_pack("{ss sI sI sI sI ss* ss* sb sb}", "device", device->device, "runs",
                      (json_int_t)health->runs, "batches", (json_int_t)health->batches, "samples",
                      (json_int_t)health->flows[BATCH_MEASUREMENTS].stored, "events",
                      (json_int_t)health->flows[BATCH_EVENTS].stored, "from",
                      device->extent.is_set ? timestamp_format(device->extent.start_ns).text : NULL, "to",
                      device->extent.is_set ? timestamp_format(device->extent.end_ns).text : NULL,
                      "reporting", health->runs_live > 0, "deleted", plan->deletion->is_confirmed);
        listing_write_json(answer, row);
        json_decref(row);
        plan->record.batches += (uint64_t)health->batches;
    }
    plan->record.devices = books.count;
    books_free(&books);
}

static bool names_what_goes(const struct plan *plan, const json_t *order)
{
    const char *device = field_text(order, "for_device");
    const struct deletion *deletion = plan->deletion;
    bool has_labels = deletion->labels && !deletion->device;
    const char *key;
    json_t *value;
    json_object_foreach (deletion->labels, key, value)
        has_labels &= json_equal(json_object_get(json_object_get(order, "for_labels"), key), value);
    struct buffer host = {0};
    buffer_append(&host, device,
                  box_name_host_length(device) ? box_name_host_length(device) : strlen(device));
    bool has_name = dictionary_has(&plan->erasure.hosts, buffer_text(&host), host.size + 1) ||
                    (deletion->device && !deletion->labels && strcmp(device, deletion->device) == 0);
    buffer_free(&host);
    return has_labels || has_name;
}

/* Each act is a run of its own. */
static void add_orders(void *context, const struct scanned_batch *batch)
{
    struct plan *plan = context;
    json_t *order = batch->body->n_events && batch->body->events[0]->order
                        ? order_event_fields(batch->body->events[0]->order)
                        : NULL;
    if (order && names_what_goes(plan, order))
        erasure_add(&plan->erasure, batch->run);
    json_decref(order);
}

static int make_plan(struct plan *plan, struct store *store, struct buffer *answer, struct error *error)
{
    const struct deletion *deletion = plan->deletion;
    store_begin_read(store);
    roster_read(&plan->chosen, store,
                &(struct store_selection){deletion->device, deletion->labels, INT64_MIN, .to_ns = INT64_MAX});
    roster_read(&plan->all, store, &(struct store_selection){.from_ns = INT64_MIN, .to_ns = INT64_MAX});
    roster_read(&plan->trail, store,
                &(struct store_selection){STORE_TRAIL_DEVICE, NULL, INT64_MIN, .to_ns = INT64_MAX});
    for (size_t i = 0; i < plan->chosen.run_count; i++)
        erasure_add(&plan->erasure, &plan->chosen.runs[i]);
    erasure_find_hosts(&plan->erasure, &plan->all);
    scan_roster(&plan->trail, &(struct scan){.class = BATCH_EVENTS, .batch = add_orders, .context = plan});
    describe(plan, answer);
    int result = store_end_read(store, error);
    if (result == 0 && !plan->chosen.run_count)
        return error_set(
            error, ENOENT,
            "no box has that name and those labels; `query devices` and `query labels` list them");
    return result;
}

static int record(struct plan *plan, struct store *store, struct error *error)
{
    struct buffer words = {0};
    uint8_t digest[32];
    const char *key;
    json_t *value;
    buffer_print(&words, "%s", plan->deletion->device ? plan->deletion->device : "");
    json_object_foreach (plan->deletion->labels, key, value)
        buffer_print(&words, "%s%s=%s", words.size ? "\n" : "", key, json_string_value(value));
    gnutls_hash_fast(GNUTLS_DIG_SHA256, words.bytes, words.size, digest);
    buffer_free(&words);

    WireDeletionEvent act = plan->record;
    act.digest = wire_bytes(digest, sizeof(digest));
    WireEvent *event = WIRE_SUBJECT(deletion, &act);
    event->kind = WIRE_EVENT(DELETION);
    struct buffer batch = {0};
    struct submission submission = {0};
    struct unpacker unpacker = {0};
    trail_write(&batch, event);
    const struct clock_reading clock = clock_reading_parse(NULL, clock_ns(CLOCK_REALTIME));
    int result = submission_prepare(&submission, &unpacker, batch.bytes, batch.size, &clock, error);
    if (result == 0) {
        result = store_begin_write(store, error);
        result =
            store_end_write(store, result < 0 ? result : submission_store(&submission, store, error), error);
    }
    submission_free(&submission);
    unpacker_free(&unpacker);
    buffer_free(&batch);
    return result;
}

/* The record comes first, so that nothing goes without one. */
static int carry_out(struct plan *plan, struct store *store, struct error *error)
{
    if (record(plan, store, error) < 0 || store_erase(store, &plan->erasure, error) < 0)
        return -EIO;
    int result = store_scrub(store, error);
    if (result < 0)
        error_prefix(
            error,
            "the data is deleted, but its bytes may still lie in the store's files until `compact --scrub` "
            "has run, which needs free room of twice the store: ");
    return result;
}

int deletion_run(const struct deletion *deletion, const struct store_place *place, const char *operator_name,
                 struct buffer *answer, struct error *error)
{
    struct store *store;
    struct plan plan = {deletion, .erasure.drops_tables = deletion->drops_tables,
                        .record = WIRE_INIT(DELETION_EVENT)};
    plan.record.operator_name = wire_text(operator_name);
    if (store_open(&store, place, deletion->is_confirmed ? STORE_TIDY : STORE_READ, error) < 0)
        return -EIO;
    int result = make_plan(&plan, store, answer, error);
    if (result == 0 && deletion->is_confirmed)
        result = carry_out(&plan, store, error);
    erasure_free(&plan.erasure);
    roster_free(&plan.chosen);
    roster_free(&plan.all);
    roster_free(&plan.trail);
    store_close(store);
    return result;
}
