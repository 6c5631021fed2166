/* `query events`: what happened on the boxes, oldest first. */
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/base/timestamp.h"
#include "collector/model/program_name.h"
#include "collector/orders/deletion.h"
#include "collector/orders/given.h"
#include "collector/orders/trail.h"
#include "collector/query/bpf_event.h"
#include "collector/query/incident_event.h"
#include "collector/query/oom_event.h"
#include "collector/query/query.h"
#include "common/text.h"
#include "common/units.h"

struct found {
    int64_t time_ns;
    size_t order; /* keeps events of one instant as the box gave them */
    json_t *row;
};

struct search {
    struct query *query;

    struct buffer found;
    struct dictionary kills; /* that have been listed */
    struct dictionary loads; /* by run and program: the time of its latest event */
    struct buffer text;
};

static const char *kind_name(const WireEvent *event)
{
    static const char *const names[] = {
        [WIRE_EVENT(UNKNOWN_EVENT)] = "unknown", /* as is one from a newer agent */
        [WIRE_EVENT(CGROUP_CREATE)] = "cgroup_create",
        [WIRE_EVENT(CGROUP_REMOVE)] = "cgroup_remove",
        [WIRE_EVENT(BPF_LOAD)] = "bpf_load",
        [WIRE_EVENT(BPF_UNLOAD)] = "bpf_unload",
        [WIRE_EVENT(BPF_ATTACH)] = "bpf_attach",
        [WIRE_EVENT(BPF_DETACH)] = "bpf_detach",
        [WIRE_EVENT(BPF_GAP)] = "bpf_gap",
        [WIRE_EVENT(OOM_KILL)] = "oom_kill",
        [WIRE_EVENT(INCIDENT)] = "incident",
        [WIRE_EVENT(ORDER)] = "order",
        [WIRE_EVENT(DELETION)] = "deletion",
    };
    return names[(unsigned)event->kind < COUNT_OF(names) ? event->kind : 0];
}

static WireTask task_of(const WireEvent *event)
{
    WireTask task = WIRE_INIT(TASK);
    if (event->cgroup) {
        task.cgroup = event->cgroup->path;
    } else if (event->bpf) {
        task = (WireTask){task.base, event->bpf->comm, event->bpf->cgroup, .pid = event->bpf->pid};
    } else if (event->oom && event->oom->victim) {
        task = (WireTask){task.base, event->oom->comm, event->oom->cgroup, event->oom->victim->name,
                          .pid = event->oom->victim->pid};
    }
    return task;
}

/* A run that follows a killed one reports the kills that it finds in the log, whether or not that one has. */
static bool is_repeated(struct search *search, const WireEvent *event, const struct scanned_batch *batch)
{
    if (!event->oom || !event->oom->log_sequence)
        return false;
    uint64_t key[4] = {batch->run->device_number, event->oom->log_sequence};
    bool added;
    memcpy(key + 2, batch->body->clock->boot_id.data, WIRE_BOOT_ID_BYTES);
    dictionary_add(&search->kills, key, sizeof(key), &added);
    return !added;
}

/* A gap may hide any program, so no filter hides it. */
static bool matches(struct search *search, const WireEvent *event)
{
    const struct request *request = search->query->request;
    const WireBpfEvent *bpf = event->bpf ? event->bpf : &(WireBpfEvent)WIRE_INIT(BPF_EVENT);
    if (event->kind == WIRE_EVENT(BPF_GAP))
        return true;
    WireTask task = task_of(event);
    if (!request_matches_task(request, &task, &search->text))
        return false;
    struct id_text table = box_id_text(bpf->table);
    struct program_name program = {.name = box_text(&search->text, bpf->name), .table = table.text};
    text_to_hex(program.tag, bpf->tag.data, bpf->tag.len);
    return !request->program || program_name_matches(program, request->program);
}

/* The table has one column for what only some kinds have. */
static void add_table_fields(json_t *row, const WireEvent *event)
{
    static const char *const keys[] = {
        "type", "interface", "hook",     "pid",       "comm",  "uid",    "cgroup",      "killed",  "from",
        "to",   "reason",    "operator", "frequency", "waits", "growth", "also_sample", "devices", "batches"};
    json_t *details = json_object();
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_object_get(row, keys[i]) && !json_is_null(json_object_get(row, keys[i])))
            json_object_set(details, keys[i], json_object_get(row, keys[i]));
    if (event->bpf && (event->bpf->preexisting || event->bpf->reconciled))
        json_object_set_new(details, "found",
                            json_string(event->bpf->preexisting ? "preexisting" : "reconciled"));
    if (event->oom && event->oom->victim)
        json_object_set_new(details, "rss", json_string(units_size(event->oom->victim->rss_bytes).text));
    if (event->incident)
        json_object_set_new(details, "for",
                            json_sprintf("%.1fs", (double)event->incident->span_ns / NS_PER_S));
    json_object_set_new(row, "details", details);
    bool is_nameless = event->bpf && !event->bpf->name.len;
    const char *program_key = is_nameless ? "tag" : "name";
    json_object_set(row, "subject",
                    json_object_get(row, event->cgroup     ? "path"
                                         : event->oom      ? "process"
                                         : event->incident ? "cause"
                                         : event->order    ? "state"
                                                           : program_key));
}

/* Batches are dated one by one, so a link's delays could put a program's unload before its load. */
static int64_t time_of(struct search *search, const WireEvent *event, const struct scanned_batch *batch)
{
    int64_t time_ns = batch->end_ns - (int64_t)event->age_ns;
    if (event->kind != WIRE_EVENT(BPF_LOAD) && event->kind != WIRE_EVENT(BPF_UNLOAD))
        return time_ns;
    const int64_t key[] = {batch->run->id, event->bpf ? event->bpf->id : 0};
    int64_t *loaded_ns = dictionary_entry(&search->loads, key, sizeof(key), NULL);
    if (event->kind == WIRE_EVENT(BPF_LOAD))
        *loaded_ns = time_ns;
    return key[1] && time_ns < *loaded_ns && time_ns > *loaded_ns - COVERAGE_JITTER_NS ? *loaded_ns : time_ns;
}

static void add_event(struct search *search, const WireEvent *event, const struct scanned_batch *batch)
{
    const struct request *request = search->query->request;
    int64_t time_ns = time_of(search, event, batch);
    if (time_ns < request->selection.from_ns || time_ns >= request->selection.to_ns ||
        !matches(search, event) || is_repeated(search, event, batch))
        return;
    json_t *fields = event->incident ? incident_event_fields(event->incident, batch->run->device, &time_ns)
                     : event->order  ? order_event_fields(event->order)
                                     : NULL;
    const char *target = json_string_value(json_object_get(fields, "for_device"));
    json_t *row = json_pack("{ss ss ss}", "device", target ? target : batch->run->device, "time",
                            timestamp_format(time_ns).text, "kind", kind_name(event));
    json_object_update_new(row, fields);
    if (event->cgroup)
        json_object_update_new(row, json_pack("{sI so}", "id", (json_int_t)event->cgroup->id, "path",
                                              box_text_json(event->cgroup->path)));
    else if (event->bpf)
        json_object_update_new(row, bpf_event_fields(event, time_ns));
    else if (event->oom)
        json_object_update_new(row, oom_event_fields(event, time_ns));
    else if (event->deletion)
        json_object_update_new(row, deletion_event_fields(event->deletion));
    if (event->kind == WIRE_EVENT(BPF_LOAD))
        json_object_set_new(row, "watched_until",
                            json_string(timestamp_format(batch->run->extent.end_ns).text));
    json_object_update_new(row, json_pack("{sI sb}", "window_ns", (json_int_t)event->window_ns,
                                          "time_uncertain", batch->time_uncertain));
    if (request->format != FORMAT_JSON)
        add_table_fields(row, event);
    size_t order = search->found.size;
    *BUFFER_PUSH(&search->found, struct found) = (struct found){time_ns, order, row};
}

static void add_batch(void *search, const struct scanned_batch *batch)
{
    for (size_t i = 0; i < batch->body->n_events; i++)
        add_event(search, batch->body->events[i], batch);
}

/* An operator's act is listed with the boxes that it was meant for. */
static bool concerns_selection(struct search *search, const WireEvent *act)
{
    const struct roster *roster = search->query->roster;
    json_t *fields = act->order ? order_event_fields(act->order) : NULL;
    const struct given_order given = {.device = json_string_value(json_object_get(fields, "for_device")),
                                      .labels = json_object_get(fields, "for_labels")};
    bool concerns = !roster->selection.device && !roster->selection.labels;
    for (const struct run *run = roster->runs; fields && !concerns && run < roster->runs + roster->run_count;
         run++)
        concerns = run->latest && given_order_is_for(&given, run);
    json_decref(fields);
    return concerns;
}

static void add_acts(void *search, const struct scanned_batch *batch)
{
    for (size_t i = 0; i < batch->body->n_events; i++)
        if (concerns_selection(search, batch->body->events[i]))
            add_event(search, batch->body->events[i], batch);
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
        {"TIME", "time"},    {"DEVICE", "device"},   {"KIND", "kind"},       {"ID", "id"},
        {"NAME", "subject"}, {"MISSING", "missing"}, {"DETAILS", "details"}, {0},
    };
    struct search search = {.query = query, .loads.value_size = sizeof(int64_t)};
    scan_roster(query->roster, &(struct scan){.class = BATCH_EVENTS, .batch = add_batch, .context = &search});
    trail_read(query->querier->store, query->request->selection.from_ns, query->request->selection.to_ns,
               add_acts, &search);
    struct found *found = BUFFER_ITEMS(&search.found, struct found);
    size_t count = BUFFER_COUNT(&search.found, struct found);
    if (count)
        qsort(found, count, sizeof(*found), compare_found);
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, found[i].row);
    query_write_rows(query, rows, columns, "No event matches.");
    dictionary_free(&search.kills);
    dictionary_free(&search.loads);
    buffer_free(&search.found);
    buffer_free(&search.text);
}
