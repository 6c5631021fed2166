/* A profile as a table of functions. Those of one name share a line, as they do in pprof. */
#include <inttypes.h>
#include <stdlib.h>

#include "collector/export/listing.h"
#include "collector/export/profile_formats.h"
#include "collector/model/load.h"

struct line {
    const char *name;
    const char *module; /* NULL if it is in several */
    struct sample_counts own;
    uint64_t self;
    uint64_t total;
    uint32_t counted_row; /* plus 1; a recursive function counts once in a stack */
};

/* Returns each function's line. */
static uint32_t *assign_lines(const struct named_profile *profile, struct dictionary *lines)
{
    uint32_t count = dictionary_count(&profile->namer.functions);
    uint32_t *numbers = must_allocate(count, sizeof(*numbers));
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = dictionary_add_text(lines, namer_describe(&profile->namer, i).label);
    return numbers;
}

static void count_lines(const struct named_profile *profile, struct dictionary *lines)
{
    uint32_t *numbers = assign_lines(profile, lines);
    struct named_sample sample;
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        for (size_t i = 0; i < sample.depth; i++) {
            struct line *line = dictionary_value(lines, numbers[sample.functions[i]]);
            struct function function = namer_describe(&profile->namer, sample.functions[i]);
            line->module = !line->name || (line->module && strcmp(line->module, function.module) == 0)
                               ? function.module
                               : NULL;
            line->name = function.label;
            if (i + 1 == sample.depth)
                sample_counts_add(&line->own, &sample.counts);
            line->self = named_profile_amount(profile, &line->own);
            line->total += line->counted_row == row + 1 ? 0 : named_profile_amount(profile, &sample.counts);
            line->counted_row = row + 1;
        }
    }
    free(numbers);
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    if (a->self != b->self || a->total != b->total)
        return a->self != b->self ? ORDER(b->self, a->self) : ORDER(b->total, a->total);
    return a->name && b->name ? strcmp(a->name, b->name) : 0;
}

static void write_summary(struct buffer *out, const struct named_profile *profile, size_t unshown)
{
    if (profile->total.samples)
        buffer_print(out, "\n%" PRIu64 " samples.\n", profile->total.samples);
    if (profile->by_weight && profile->total.samples)
        buffer_print(out,
                     "The table counts the %" PRIu64 " %s that they stand for; --samples counts samples.\n",
                     profile->total.weight, event_amount(profile->event));
    if (unshown)
        buffer_print(out, "%zu more functions are not shown; --limit 0 shows all.\n", unshown);
    if (profile->samples_idle)
        buffer_print(out, "%" PRIu64 " idle samples are hidden; --idle shows them.\n", profile->samples_idle);
    if (profile->samples_dropped)
        buffer_print(out,
                     "%" PRId64
                     " samples of these devices were dropped in this range; `query health` says why.\n",
                     profile->samples_dropped);
}

/* These end as a table needs it to show round units. */
static const char *amount_key(const struct named_profile *profile, bool is_total)
{
    static const char *const keys[][2] = {
        {"self", "total"}, {"self_ns", "total_ns"}, {"self_bytes", "total_bytes"}};
    bool is_wait = strcmp(profile->event, WIRE_WAIT) == 0;
    return keys[profile->by_weight ? is_wait + 2 * event_is_gauge(profile->event) : 0][is_total];
}

/* The rule is NULL if the table has no metric. */
static json_t *describe_line(const struct named_profile *profile, const struct line *line,
                             const struct metric_rule *rule)
{
    double percent = 100.0 / (double)GREATER(named_profile_amount(profile, &profile->total), 1);
    double metric;
    bool has_metric = rule && named_profile_metric(profile, rule, &line->own, &metric);
    return json_pack("{sf sI sf sI ss ss so*}", "self_percent", percent * (double)line->self,
                     amount_key(profile, false), (json_int_t)line->self, "total_percent",
                     percent * (double)line->total, amount_key(profile, true), (json_int_t)line->total,
                     "module", line->module ? line->module : "(several)", "function", line->name, "metric",
                     has_metric ? json_real(metric) : NULL);
}

void profile_write_top(struct buffer *out, const struct named_profile *profile, uint64_t limit)
{
    /* Reads of different metrics cannot be added up, so the table has a metric only if there is just one. */
    const struct metric_rule *rule =
        dictionary_count(&profile->rules) == 1 ? dictionary_key(&profile->rules, 0) : NULL;
    const struct column metric = {rule ? dictionary_key(&profile->texts, rule->name) : NULL, "metric"};
    const struct column module = {"MODULE", "module"};
    const struct column function = {"FUNCTION", "function"};
    const struct column columns[] = {
        {"SELF%", "self_percent"},   {"SELF", amount_key(profile, false)},
        {"TOTAL%", "total_percent"}, {"TOTAL", amount_key(profile, true)},
        rule ? metric : module,      rule ? module : function,
        rule ? function : metric,    {0},
    };
    struct dictionary by_name = {.value_size = sizeof(struct line)};
    count_lines(profile, &by_name);
    struct line *lines = BUFFER_ITEMS(&by_name.values, struct line);
    size_t count = dictionary_count(&by_name);
    if (count)
        qsort(lines, count, sizeof(*lines), compare_lines);
    while (count && !lines[count - 1].total) /* named, but only in stacks that the filters left out */
        count--;

    json_t *rows = json_array();
    for (size_t i = 0; i < count && (!limit || i < limit); i++)
        json_array_append_new(rows, describe_line(profile, &lines[i], rule));
    listing_write(out, rows, columns, "No sample matches.");
    write_summary(out, profile, count - json_array_size(rows));
    json_decref(rows);
    dictionary_free(&by_name);
}
