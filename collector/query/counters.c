/* `query counters`: events and metrics, for each interval as JSON, and over the whole range as a table. */
#include <stdlib.h>

#include "collector/base/timestamp.h"
#include "collector/model/counter_sums.h"
#include "collector/query/query.h"

struct search {
    struct query *query;

    struct counter_sums sums;
    const char *device;      /* whose lines are being summed */
    struct dictionary steps; /* by run and step: a struct counted_time */
    json_t *rows;
};

static const char *text_at(const struct search *search, uint64_t number)
{
    return dictionary_key(&search->sums.texts, (uint32_t)number);
}

/* Without a measured overhead, there is no figure for a run to give. */
static json_t *program_fields(const struct counter_sum *sum, const char *name, double share)
{
    json_t *fields = json_pack("{sI sI}", "runs", (json_int_t)sum->runs, "scaled",
                               (json_int_t)LESSER(counter_sum_scaled(sum, 0) / share + 0.5, 0x1p62));
    if (sum->runs && !sum->overhead_unknown && strcmp(name, "runs") != 0)
        json_object_update_new(fields,
                               json_pack("{sf sf}", "per_run", GREATER(sum->scaled[0], 0) / (double)sum->runs,
                                         "overhead_per_run", sum->overhead / (double)sum->runs));
    return fields;
}

/* NULL for a line that has nothing to show: what did not run is absent, never zero. */
static json_t *describe(const struct search *search, const struct counter_line *line,
                        const struct counter_sum *sum)
{
    const struct metric_rule *rule =
        line->is_metric ? dictionary_key(&search->sums.rules, (uint32_t)line->what) : NULL;
    const char *name = text_at(search, rule ? rule->name : line->what);
    const char *wanted = search->query->request->event;
    if (!sum->measured_ns || (wanted && strcmp(wanted, name) != 0))
        return NULL;
    double share = counter_sums_share_of_runs(&search->sums, *line, sum);
    double coverage = LESSER((double)sum->running_ns / (double)sum->enabled_ns, 1) * share;
    double value = 0;
    enum metric_verdict verdict = rule ? counter_sums_metric(&search->sums, line, sum, &value) : METRIC_GOOD;
    if (verdict != METRIC_GOOD) /* the table says why there is none; a script finds no line */
        return search->query->request->format == FORMAT_JSON
                   ? NULL
                   : json_pack("{ss sf ss}", "metric", name, "coverage", coverage, "status",
                               !sum->heard                   ? "counts_nothing"
                               : verdict == METRIC_UNDEFINED ? "divides_by_zero"
                                                             : "implausible");
    if (rule)
        return json_pack("{ss sf sf ss}", "metric", name, "value", value, "coverage", coverage, "pmu",
                         text_at(search, line->pmu));
    json_t *fields = json_pack(
        "{ss sI sI sI sI sf ss}", "event", name, "value", (json_int_t)sum->value, "enabled_ns",
        (json_int_t)sum->enabled_ns, "running_ns", (json_int_t)sum->running_ns, "scaled",
        (json_int_t)LESSER(counter_sum_scaled(sum, 0) + 0.5, 0x1p62), "coverage", coverage, "status",
        !sum->heard        ? "counts_nothing"
        : sum->implausible ? "implausible"
                           : "ok");
    if (line->scope == WIRE_SCOPE(BPF))
        json_object_update_new(fields, program_fields(sum, name, share));
    return fields;
}

/* The table has one column for a name and one for a number, whether of an event or a metric. */
static void add_table_fields(json_t *row)
{
    bool is_event = json_object_get(row, "event");
    json_object_set(row, "name", json_object_get(row, is_event ? "event" : "metric"));
    json_object_set(row, "shown", json_object_get(row, is_event ? "scaled" : "value"));
    json_object_set_new(row, "coverage_percent",
                        json_real(100 * json_real_value(json_object_get(row, "coverage"))));
}

static int compare_lines(const void *left, const void *right, void *context)
{
    const struct search *search = context;
    uint32_t a_number = *(const uint32_t *)left;
    uint32_t b_number = *(const uint32_t *)right;
    const struct counter_line *a = dictionary_key(&search->sums.lines, a_number);
    const struct counter_line *b = dictionary_key(&search->sums.lines, b_number);
    const int orders[] = {
        ORDER(a->run, b->run),     ORDER(a->interval, b->interval),
        ORDER(a->scope, b->scope), strcmp(text_at(search, a->subject), text_at(search, b->subject)),
        ORDER(a->tag, b->tag),     ORDER(a->table, b->table),
        ORDER(a->cpu, b->cpu),     ORDER(a->is_metric, b->is_metric)};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return ORDER(a_number, b_number);
}

static void finish_device(struct search *search)
{
    counter_sums_mark_implausible(&search->sums);
    uint32_t *order = dictionary_sorted(&search->sums.lines, compare_lines, search);
    for (uint32_t i = 0; i < dictionary_count(&search->sums.lines); i++) {
        const struct counter_line *line = dictionary_key(&search->sums.lines, order[i]);
        const struct counter_sum *sum = dictionary_value(&search->sums.lines, order[i]);
        json_t *fields = describe(search, line, sum);
        if (!fields)
            continue;
        int64_t whole_ns = sum->extent.end_ns - sum->extent.start_ns;
        int64_t span_ns = sum->covered_ns ? sum->covered_ns : whole_ns;
        json_t *row =
            json_pack("{ss ss sI so* ss ss so*}", "device", search->device, "time",
                      timestamp_format(sum->extent.end_ns).text, "span_ns", (json_int_t)span_ns, "gap_ns",
                      whole_ns - span_ns > COVERAGE_JITTER_NS ? json_integer(whole_ns - span_ns) : NULL,
                      "scope", scope_names[line->scope], "subject", text_at(search, line->subject), "cpu",
                      line->cpu < 0 ? NULL : json_integer(line->cpu));
        if (*text_at(search, line->tag))
            json_object_update_new(
                row, json_pack("{ss ss?}", "tag", text_at(search, line->tag), "table",
                               *text_at(search, line->table) ? text_at(search, line->table) : NULL));
        json_object_update_new(row, fields);
        if (search->query->request->format != FORMAT_JSON)
            add_table_fields(row);
        json_array_append_new(search->rows, row);
    }
    free(order);
    counter_sums_free(&search->sums);
}

static void add_span(void *context, const struct span *span)
{
    struct search *search = context;
    const int64_t key[] = {span->run, span->step_ns};
    if (span->stream.kind != STREAM_COUNTERS)
        return;
    struct counted_time *time = dictionary_entry(&search->steps, key, sizeof(key), NULL);
    extent_add(&time->extent, span->extent);
    time->step_covered_ns = capped_sum(time->step_covered_ns, span->covered.ns);
}

static void add_batch(void *context, const struct scanned_batch *batch)
{
    struct search *search = context;
    int64_t step_ns = search->query->request->step_ns;
    const int64_t key[] = {batch->run - search->query->roster->runs,
                           step_ns ? batch->end_ns / step_ns * step_ns : 0};
    const struct counted_time *step = dictionary_find(&search->steps, key, sizeof(key));
    struct counted_time time =
        step
            ? *step
            : (struct counted_time){.extent = extent_between(
                                        batch->end_ns - (int64_t)batch->body->clock->span_ns, batch->end_ns)};
    time.run = key[0] + 1;
    if (search->device != batch->run->device)
        finish_device(search);
    search->device = batch->run->device;
    for (size_t i = 0; i < batch->body->n_readings; i++)
        counter_sums_add(&search->sums, batch->body, batch->body->readings[i], time);
}

json_t *query_counter_rows(struct query *query)
{
    const struct request *request = query->request;
    struct search search = {
        .query = query, .steps.value_size = sizeof(struct counted_time), .rows = json_array()};
    /* Counters know no process or context, so a filter on one leaves none. */
    if (request->comm || request->process || request->pid || request->context >= 0)
        return search.rows;
    counter_sums_init(&search.sums, (struct counter_choice){request->step_ns, request->format == FORMAT_JSON,
                                                            request->scope, request->cpu, request->per_cpu,
                                                            request->program, request->cgroup});
    if (request->step_ns)
        scan_roster(query->roster,
                    &(struct scan){.step_ns = request->step_ns, .span = add_span, .context = &search});
    struct scanned scanned = scan_roster(query->roster, &(struct scan){.step_ns = request->step_ns,
                                                                       .finest = !request->step_ns,
                                                                       .no_profiles = true,
                                                                       .batch = add_batch,
                                                                       .context = &search});
    finish_device(&search);
    if (!request->step_ns && request->format == FORMAT_TOP)
        query_note_covered(query, "The answer", scanned.extent);
    dictionary_free(&search.steps);
    return search.rows;
}

void query_counters(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
        {"GAP", "gap_ns"},
        {"DEVICE", "device"},
        {"SCOPE", "scope"},
        {"SUBJECT", "subject"},
        {"CPU", "cpu"},
        {"NAME", "name"},
        {"VALUE", "shown"},
        {"PER RUN", "per_run"},
        {"OVERHEAD", "overhead_per_run"},
        {"COVERAGE", "coverage_percent"},
        {"STATUS", "status"},
        {"PMU", "pmu"},
        {"TAG", "tag"},
        {0},
    };
    json_t *rows = query_counter_rows(query);
    const struct column *shown = query->request->step_ns ? columns : columns + 2;
    query_write_rows(query, rows, shown,
                     "No counter matches. Run the agent with --event or --metric, or loosen the filters; "
                     "`query losses` shows batches that are missing.");
}
