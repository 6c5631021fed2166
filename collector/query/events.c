/* `query events`: what happened on the boxes, oldest first. */
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/base/timestamp.h"
#include "collector/export/listing.h"
#include "collector/query/query.h"

enum {
    ROW_BYTES = 1024 /* about what jansson takes for one */
};

struct found {
    int64_t time_ns;
    size_t order; /* keeps events of one instant as the box gave them */
    json_t *row;
};

struct search {
    struct query *query;
    const struct store_run *run;
    struct buffer found;
    struct buffer text;
};

static const char *kind_name(const WireEvent *event)
{
    switch (event->kind) {
    case WIRE_EVENT(CGROUP_CREATE):
        return "cgroup_create";
    case WIRE_EVENT(CGROUP_REMOVE):
        return "cgroup_remove";
    default:
        return "unknown"; /* from a newer agent */
    }
}

static void add_event(struct search *search, const WireEvent *event, const struct stored_batch *stored)
{
    const struct request *request = search->query->request;
    int64_t time_ns = stored->end_ns - (int64_t)event->age_ns;
    const char *path = event->cgroup ? box_text(&search->text, event->cgroup->path) : "";
    /* These events have no process and no program, so a filter on either leaves none. */
    if (time_ns < request->selection.from_ns || time_ns >= request->selection.to_ns || request->comm ||
        request->program || !request_matches_cgroup(request, path))
        return;
    json_t *row = json_pack("{ss ss ss}", "device", search->run->device, "time",
                            timestamp_format(time_ns).text, "kind", kind_name(event));
    if (event->cgroup)
        json_object_update_new(row, json_pack("{sI ss}", "id", (json_int_t)event->cgroup->id, "path", path));
    json_object_update_new(row, json_pack("{sI sb}", "window_ns", (json_int_t)event->window_ns,
                                          "time_uncertain", stored->time_uncertain));
    size_t order = search->found.size;
    *BUFFER_PUSH(&search->found, struct found) = (struct found){time_ns, order, row};
}

static bool add_batch(void *context, const struct stored_batch *stored)
{
    struct search *search = context;
    const WireBatch *body = query_unpack(search->query, stored);
    for (size_t i = 0; body && i < body->n_events; i++)
        add_event(search, body->events[i], stored);
    return query_within(search->query, BUFFER_COUNT(&search->found, struct found) * ROW_BYTES);
}

static bool add_run(void *context, const struct store_run *run)
{
    struct search *search = context;
    search->run = run;
    store_batches(search->query->querier->store, run, BATCH_EVENTS, &search->query->request->selection,
                  add_batch, search);
    return search->query->result == 0;
}

static int compare_found(const void *left, const void *right)
{
    const struct found *a = left;
    const struct found *b = right;
    return a->time_ns != b->time_ns ? ORDER(a->time_ns, b->time_ns) : ORDER(a->order, b->order);
}

void query_events(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"}, {"DEVICE", "device"}, {"KIND", "kind"}, {"ID", "id"}, {"PATH", "path"}, {0},
    };
    struct search search = {.query = query};
    store_runs(query->querier->store, &query->request->selection, add_run, &search);
    struct found *found = BUFFER_ITEMS(&search.found, struct found);
    size_t count = BUFFER_COUNT(&search.found, struct found);
    if (count)
        qsort(found, count, sizeof(*found), compare_found);
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, found[i].row);
    listing_write(query->out, rows, query->request->format == FORMAT_JSON ? NULL : columns,
                  "No event matches.");
    json_decref(rows);
    buffer_free(&search.found);
    buffer_free(&search.text);
}
