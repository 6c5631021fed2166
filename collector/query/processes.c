/* `query processes`: memory as the box has measured it, and load from the samples, for processes or for
 * cgroups. */
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/base/timestamp.h"
#include "collector/model/cgroup_path.h"
#include "collector/query/figure_reader.h"
#include "collector/query/profile_reader.h"

enum {
    BUSIEST = 20 /* of a device's others, those that get a line for their load alone */
};

struct search {
    struct query *query;
    bool of_cgroups;
    struct series times;
    struct main_event *events;
    /* For each device, its subjects' lines; and by event, their weights. A subject is as the figures have it.
     */
    json_t **lines;
    json_t **weights;
    struct buffer subject;
};

static json_t *object_at(json_t **place)
{
    return *place ? *place : (*place = json_object());
}

static void add_row(void *context, const struct visited_row *row)
{
    struct search *search = context;
    const struct dictionary *texts = &row->profile->texts;
    json_t *events = object_at(&search->weights[row->scanned->device]);
    if (!json_object_get(events, row->event))
        json_object_set_new(events, row->event, json_object());
    search->subject.size = 0;
    if (search->of_cgroups)
        buffer_print(&search->subject, "%s", (const char *)dictionary_key(texts, row->key->cgroup));
    else
        buffer_print(&search->subject, "%u %s", row->key->pid,
                     (const char *)dictionary_key(texts, row->key->process));
    field_add(json_object_get(events, row->event), buffer_text(&search->subject),
              (json_int_t)row->counts.weight);
}

/* NULL for a subject that the filters leave out. */
static json_t *line_of(struct search *search, const struct run *run, const char *subject)
{
    const struct request *request = search->query->request;
    json_t *lines = object_at(&search->lines[run->device_number]);
    char *name;
    uint32_t pid = (uint32_t)strtoul(subject, &name, 10);
    name += *name == ' ';
    if (search->of_cgroups ? !cgroup_path_is_within(subject, request->cgroup)
                           : (request->pid && pid != request->pid) ||
                                 (request->process && strcmp(name, request->process) != 0))
        return NULL;
    if (!json_object_get(lines, subject)) {
        json_t *line = query_device_row(run);
        json_object_update_new(line, search->of_cgroups ? json_pack("{ss}", "cgroup", subject)
                                                        : json_pack("{ss so?}", "process", name, "pid",
                                                                    pid ? json_integer(pid) : NULL));
        json_object_update_new(line, json_pack("{sn sn sn}", "load", "rss_bytes", "rss_growth_bytes"));
        json_object_set_new(lines, subject, line);
    }
    return json_object_get(lines, subject);
}

static void add_sizes(void *context, const struct run *run, const struct figure_sums *sums)
{
    struct search *search = context;
    enum figure size = search->of_cgroups ? FIGURE_CGROUP_RSS : FIGURE_PROCESS_RSS;
    for (uint32_t i = 0; i < dictionary_count(&sums->rows); i++) {
        const struct figure_row *row = figure_sums_row(sums, i);
        json_t *line = figure_row_has(row, size) ? line_of(search, run, figure_sums_subject(sums, i)) : NULL;
        if (line)
            json_object_update_new(line, json_pack("{so so sb so ss}", "rss_bytes",
                                                   field_whole(row->at[size].value), "rss_growth_bytes",
                                                   field_whole(row->at[size + 1].value), "ended",
                                                   figure_row_has(row, FIGURE_PROCESS_ENDED),
                                                   "rss_peak_bytes", field_whole(row->at[size].most),
                                                   "measured", timestamp_format(row->extent.end_ns).text));
    }
}

static void add_loads(struct search *search, const struct run *run)
{
    struct main_event event = search->events[run->device_number];
    json_t *ranked = json_array();
    const char *subject;
    json_t *item;
    json_object_foreach (json_object_get(search->weights[run->device_number], event.name), subject, item)
        json_array_append_new(ranked, json_pack("{ss sO}", "subject", subject, "weight", item));
    rows_rank(ranked, 0, "weight");
    bool is_narrowed = request_has_task(search->query->request);
    for (size_t i = 0; i < json_array_size(ranked); i++) {
        subject = field_text(json_array_get(ranked, i), "subject");
        if (!*subject ||
            (i >= BUSIEST && !is_narrowed && !json_object_get(search->lines[run->device_number], subject)))
            subject = search->of_cgroups ? FIGURE_OTHERS : "0 " FIGURE_OTHERS;
        json_t *line = line_of(search, run, subject);
        if (line)
            field_add(line, "weight", field_number(json_array_get(ranked, i), "weight"));
    }
    json_object_foreach (search->lines[run->device_number], subject, item) {
        json_object_update_new(item, json_pack("{sf ss ss}", "load",
                                               event_load(event.name, (uint64_t)field_number(item, "weight"),
                                                          event.point->covered.ns),
                                               "unit", event_unit(event.name), "event", event.name));
        json_object_del(item, "weight");
    }
    json_decref(ranked);
}

/* The remainders come last, whatever they add up to. */
static json_t *gather(struct search *search)
{
    const struct request *request = search->query->request;
    const struct roster *roster = search->query->roster;
    json_t *named = json_array();
    json_t *others = json_array();
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++) {
        const char *subject;
        json_t *line;
        if (run > roster->runs && run->device_number == run[-1].device_number)
            continue;
        if (search->events[run->device_number].name)
            add_loads(search, run);
        json_object_foreach (search->lines[run->device_number], subject, line)
            json_array_append(
                strcmp(field_text(line, search->of_cgroups ? "cgroup" : "process"), FIGURE_OTHERS) == 0
                    ? others
                    : named,
                line);
        json_decref(search->lines[run->device_number]);
        json_decref(search->weights[run->device_number]);
    }
    rows_rank(named, 0, "load");
    if (!request_sorts_by(request, "load"))
        rows_rank(named, 0, "rss_bytes");
    if (!request->sort || request_sorts_by(request, "growth"))
        rows_rank(named, 0, "rss_growth_bytes");
    json_array_extend(named, others);
    json_decref(others);
    return named;
}

void query_processes(struct query *query)
{
    bool of_cgroups = query->request->scope == WIRE_SCOPE(CGROUP);
    const struct column columns[] = {
        {"DEVICE", "device"},
        {"GROWTH", "rss_growth_bytes"},
        {"RESIDENT", "rss_bytes"},
        {"ENDED", "ended"},
        {"LOAD", "load"},
        {"UNIT", "unit"},
        of_cgroups ? (struct column){"CGROUP", "cgroup"} : (struct column){"PID", "pid"},
        {of_cgroups ? NULL : "PROCESS", "process"},
        {0},
    };
    uint32_t devices = query->roster->device_count;
    struct search search = {query, of_cgroups, .times.by_device = true,
                            .lines = must_allocate(devices, sizeof(json_t *)),
                            .weights = must_allocate(devices, sizeof(json_t *))};
    uint64_t wanted = of_cgroups
                          ? FIGURE_BIT(CGROUP_RSS) | FIGURE_BIT(CGROUP_GROWTH)
                          : FIGURE_BIT(PROCESS_RSS) | FIGURE_BIT(PROCESS_GROWTH) | FIGURE_BIT(PROCESS_ENDED);
    query_read_figures(query, (struct figure_scan){wanted, 0, false, add_sizes, &search});
    struct scanned scanned = query_visit_rows(
        query, &search.times, (struct scan){.no_user_stacks = true, .context = &search}, add_row);
    search.events = series_main_events(&search.times, devices, query->request->event);
    query_write_ranked(query, gather(&search), columns, "No process matches.");
    query_note_covered(query, "The answer", scanned.extent);
    free(search.events);
    free(search.lines);
    free(search.weights);
    series_free(&search.times);
    buffer_free(&search.subject);
}
