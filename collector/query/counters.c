/* `query counters`: events and metrics, for each interval as JSON, and over the whole range as a table. */
#include <stdlib.h>

#include "collector/base/timestamp.h"
#include "collector/query/counter_sums.h"
#include "collector/query/query.h"

enum {
    ROW_BYTES = 2048 /* about what jansson takes for one */
};

struct search {
    struct query *query;
    struct store_selection selection;
    struct counter_sums sums;
    struct buffer device; /* whose lines are being summed */
    int64_t run;
    json_t *rows;
};

static const char *text_at(const struct search *search, uint64_t number)
{
    return dictionary_key(&search->sums.texts, (uint32_t)number);
}

static enum metric_verdict work_out(const struct search *search, const struct counter_line *line,
                                    const struct counter_sum *sum, double *value)
{
    const struct metric_rule *rule = dictionary_key(&search->sums.rules, (uint32_t)line->what);
    if (!sum->measured_ns || !sum->heard)
        return METRIC_UNDEFINED;
    double counts[FORMULA_OPERANDS_MAX];
    for (size_t i = 0; i < rule->event_count; i++)
        counts[i] = counter_sum_scaled(sum, i);
    enum metric_verdict verdict =
        metric_rule_apply(rule, &search->sums.texts, counts, (double)sum->enabled_ns / NS_PER_S, value);
    return sum->implausible ? METRIC_IMPLAUSIBLE : verdict;
}

/* A metric that cannot be true has no line, and the lines of its events say so. */
static void mark_implausible(struct search *search)
{
    struct dictionary *lines = &search->sums.lines;
    for (uint32_t i = 0; i < dictionary_count(lines); i++) {
        struct counter_line line = *(const struct counter_line *)dictionary_key(lines, i);
        double value;
        if (!line.is_metric ||
            work_out(search, &line, dictionary_value(lines, i), &value) != METRIC_IMPLAUSIBLE)
            continue;
        const struct metric_rule *rule = dictionary_key(&search->sums.rules, (uint32_t)line.what);
        line.is_metric = line.pmu = 0;
        for (size_t operand = 0; operand < rule->event_count; operand++) {
            line.what = rule->events[operand];
            struct counter_sum *sum = dictionary_find(lines, &line, sizeof(line));
            if (sum)
                sum->implausible = true;
        }
    }
}

/* The share of a program's runs that a line has measured: a meter may come late, and sees only the chosen
 * CPUs. */
static double share_of_runs(const struct search *search, struct counter_line line,
                            const struct counter_sum *sum)
{
    line.is_metric = line.pmu = 0;
    line.what = intern_find(&search->sums.texts.keys, "runs", sizeof("runs"));
    const struct counter_sum *all = dictionary_find(&search->sums.lines, &line, sizeof(line));
    if (line.scope != WIRE_SCOPE(BPF) || !all)
        return 1;
    return sum->runs && all->value > sum->runs ? (double)sum->runs / (double)all->value : 1;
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
    double share = share_of_runs(search, *line, sum);
    double coverage = LESSER((double)sum->running_ns / (double)sum->enabled_ns, 1) * share;
    double value = 0;
    enum metric_verdict verdict = rule ? work_out(search, line, sum, &value) : METRIC_GOOD;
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
        ORDER(a->cpu, b->cpu),     ORDER(a->is_metric, b->is_metric)};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return ORDER(a_number, b_number);
}

static void finish_device(struct search *search)
{
    mark_implausible(search);
    uint32_t *order = dictionary_sorted(&search->sums.lines, compare_lines, search);
    for (uint32_t i = 0; i < dictionary_count(&search->sums.lines); i++) {
        const struct counter_line *line = dictionary_key(&search->sums.lines, order[i]);
        const struct counter_sum *sum = dictionary_value(&search->sums.lines, order[i]);
        json_t *fields = describe(search, line, sum);
        if (!fields)
            continue;
        json_t *row =
            json_pack("{ss ss sI ss ss so*}", "device", buffer_text(&search->device), "time",
                      timestamp_format(sum->end_ns).text, "span_ns",
                      (json_int_t)(sum->end_ns - sum->start_ns), "scope", scope_names[line->scope], "subject",
                      text_at(search, line->subject), "cpu", line->cpu < 0 ? NULL : json_integer(line->cpu));
        json_object_update_new(row, fields);
        if (search->query->request->format != FORMAT_JSON)
            add_table_fields(row);
        json_array_append_new(search->rows, row);
        if (!query_within(search->query, json_array_size(search->rows) *
                                             (ROW_BYTES + strlen(text_at(search, line->subject)))))
            break;
    }
    free(order);
    counter_sums_free(&search->sums);
}

static bool add_batch(void *context, const struct stored_batch *stored)
{
    struct search *search = context;
    const WireBatch *body = query_unpack(search->query, stored);
    for (size_t i = 0;
         body && i < body->n_readings && query_within(search->query, counter_sums_bytes(&search->sums)); i++)
        counter_sums_add(&search->sums, search->run, body, body->readings[i], stored->end_ns);
    return search->query->result == 0;
}

static bool add_run(void *context, const struct store_run *run)
{
    struct search *search = context;
    if (strcmp(buffer_text(&search->device), run->device) != 0) {
        finish_device(search);
        search->device.size = 0;
        buffer_print(&search->device, "%s", run->device);
    }
    search->run++;
    store_batches(search->query->querier->store, run, BATCH_MEASUREMENTS, &search->selection, add_batch,
                  search);
    return search->query->result == 0;
}

json_t *query_counter_rows(struct query *query)
{
    const struct request *request = query->request;
    struct search search = {.query = query, .selection = request->selection, .rows = json_array()};
    search.selection.grain_ns = request->step_ns;
    counter_sums_init(&search.sums, request);
    /* Counters know no process or context, so a filter on one leaves none. */
    if (!request->comm && request->context < 0)
        store_runs(query->querier->store, &search.selection, add_run, &search);
    finish_device(&search);
    buffer_free(&search.device);
    return search.rows;
}

void query_counters(struct query *query)
{
    static const struct column columns[] = {
        {"TIME", "time"},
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
        {0},
    };
    json_t *rows = query_counter_rows(query);
    const struct column *shown = query->request->step_ns ? columns : columns + 1;
    query_write_rows(query, rows, shown,
                     "No counter matches. Run the agent with --event or --metric, or loosen the filters.");
}
