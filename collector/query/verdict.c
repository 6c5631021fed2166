/* `query verdict`: whether the selection costs more than the base, and which functions did it. */
#include <errno.h>
#include <math.h>

#include "collector/base/json_fields.h"
#include "collector/export/tree_formats.h"
#include "collector/query/judge.h"
#include "collector/query/tree_reader.h"

enum verdict {
    PASS = 0, /* as exit statuses */
    REGRESSION = 3,
    UNDECIDED = 4,
};

enum {
    UNITS_LEAST = 3, /* to suggest */
    MORE_MAX = 1000,
};

static const char *const names[] = {[PASS] = "pass", [REGRESSION] = "regression", [UNDECIDED] = "undecided"};

int query_verdict_status(const char *answer)
{
    json_t *line = json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL);
    const char *word = line ? field_text(line, "verdict") : answer;
    int status = *word == *names[PASS] ? PASS : *word == *names[REGRESSION] ? REGRESSION : UNDECIDED;
    json_decref(line);
    return status;
}

static bool knows_spread(const struct call_tree *tree)
{
    return tree->sides[SIDE_SELECTION].measured > 1 || tree->sides[SIDE_BASE].measured > 1;
}

static enum verdict decide(const struct call_tree *tree, double threshold)
{
    if (!knows_spread(tree))
        return UNDECIDED;
    if (tree->change.low > 0 && tree->change.estimate > threshold)
        return REGRESSION;
    return tree->change.high < threshold ? PASS : UNDECIDED;
}

/* How many times the data would decide it, if the estimate held. An interval narrows as the square root. */
static double more_needed(const struct call_tree *tree, double threshold)
{
    struct change change = tree->change;
    if (!knows_spread(tree))
        return UNITS_LEAST;
    double ratio = change.estimate > threshold
                       ? (change.estimate - change.low) / change.estimate
                       : (change.high - change.estimate) / GREATER(threshold - change.estimate, 1e-9);
    return LESSER(ratio * ratio, MORE_MAX);
}

static json_t *describe(const struct call_tree *tree, double threshold)
{
    const struct call_side *own = &tree->sides[SIDE_SELECTION];
    const struct call_side *base = &tree->sides[SIDE_BASE];
    enum verdict verdict = decide(tree, threshold);
    json_t *line =
        json_pack("{ss sf sf sf ss ss ss? ss sI sI}", "verdict", names[verdict], "threshold", threshold,
                  "cost", call_tree_load(tree, SIDE_SELECTION, own->weight), "base_cost",
                  call_tree_load(tree, SIDE_BASE, base->weight), "event", call_tree_event(tree), "unit",
                  call_tree_unit(tree), "per", tree->per, "between", own->by_runs ? "runs" : "devices",
                  "measured", (json_int_t)own->measured, "base_measured", (json_int_t)base->measured);
    json_object_update_new(line, change_fields(tree->change));
    if (verdict == UNDECIDED)
        json_object_update_new(line, json_pack("{sf so}", "more_data", more_needed(tree, threshold), "needed",
                                               field_whole(ceil(more_needed(tree, threshold) *
                                                                GREATER(own->measured, base->measured)))));
    return line;
}

static json_t *list_functions(const struct call_tree *tree)
{
    json_t *rows = json_array();
    for (uint32_t i = 0; i < dictionary_count(&tree->frames); i++) {
        struct call_frame frame = call_tree_frame(tree, i);
        if (strcmp(frame.kind, "process") == 0 ||
            !(frame.sums->samples[SIDE_SELECTION] + frame.sums->samples[SIDE_BASE]))
            continue;
        json_t *row = json_pack("{ss ss}", "function", frame.name, "module", frame.module);
        json_object_update_new(row, change_fields(frame.sums->change));
        json_object_set_new(row, "significant",
                            json_boolean(knows_spread(tree) && change_is_significant(frame.sums->change)));
        json_array_append_new(rows, row);
    }
    rows_rank(rows, 0, "change");
    return rows;
}

static void write_table(struct query *query, const struct call_tree *tree, const json_t *verdict,
                        json_t *rows)
{
    static const struct column columns[] = {{"CHANGE", "change"}, {"FROM", "low"},          {"TO", "high"},
                                            {"MODULE", "module"}, {"FUNCTION", "function"}, {0}};
    buffer_print(query->out, "%s: ", field_text(verdict, "verdict"));
    tree_write_change(query->out, tree);
    buffer_print(query->out, " The threshold is %g%%.\n", 100 * query->request->threshold);
    if (json_object_get(verdict, "needed"))
        buffer_print(query->out, "%s %lld %s a side would decide it.\n",
                     more_needed(tree, query->request->threshold) < MORE_MAX ? "About" : "More than",
                     (long long)field_number(verdict, "needed"), field_text(verdict, "between"));
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (!json_is_true(json_object_get(row, "significant")))
            continue;
        for (size_t at = 0; at < 3; at++)
            json_object_set_new(
                row, columns[at].key,
                json_sprintf("%+6.1f%%", 100 * json_real_value(json_object_get(row, columns[at].key))));
        json_array_append(shown, row);
    }
    buffer_print(query->out, "\n");
    query_write_ranked(query, shown, columns, "No function's change stands out from the noise.");
    json_decref(rows);
}

void query_verdict(struct query *query)
{
    struct call_tree tree;
    call_tree_read(&tree, query, true);
    if (query->result == 0 && call_tree_require_sides(&tree, query) &&
        !(tree.is_judged && tree.sides[SIDE_SELECTION].samples))
        query->result =
            error_set(query->error, EINVAL,
                      "the %s has no sample that passes the filters; `query profile` shows what it has",
                      tree.is_judged ? "selection" : "base");
    if (query->result == 0) {
        json_t *verdict = describe(&tree, query->request->threshold);
        if (tree.sides[SIDE_SELECTION].by_runs && !tree.per)
            query_note(query,
                       "This is the cost for each second. If each run does the same work, give --per run.");
        if (query->request->format == FORMAT_JSON) {
            listing_write_json(query->out, verdict);
            query_write_ranked(query, list_functions(&tree), NULL, "");
        } else {
            write_table(query, &tree, verdict, list_functions(&tree));
        }
        json_decref(verdict);
    }
    call_tree_free(&tree);
}
