/* What changed between the two sides of a call tree. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "collector/export/listing.h"
#include "collector/export/tree_formats.h"

static double growth(const struct call_tree *tree, const uint64_t weights[SIDES])
{
    return call_tree_load(tree, SIDE_SELECTION, weights[SIDE_SELECTION]) -
           call_tree_load(tree, SIDE_BASE, weights[SIDE_BASE]);
}

static int compare_frames(const struct call_tree *tree, const void *left, const void *right, bool by_size)
{
    struct call_frame a = call_tree_frame(tree, *(const uint32_t *)left);
    struct call_frame b = call_tree_frame(tree, *(const uint32_t *)right);
    const double pairs[][2] = {{growth(tree, a.sums->self), growth(tree, b.sums->self)},
                               {growth(tree, a.sums->total), growth(tree, b.sums->total)}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        int order = by_size ? ORDER(fabs(pairs[i][1]), fabs(pairs[i][0])) : ORDER(pairs[i][1], pairs[i][0]);
        if (order)
            return order;
    }
    int order = strcmp(a.name, b.name);
    return order ? order : strcmp(a.kind, b.kind);
}

static int by_growth(const void *left, const void *right, void *tree)
{
    return compare_frames(tree, left, right, false);
}

static int by_size_of_change(const void *left, const void *right, void *tree)
{
    return compare_frames(tree, left, right, true);
}

/* The caller frees it. */
static uint32_t *rank_functions(const struct call_tree *tree, uint64_t limit, size_t *shown, size_t *count)
{
    uint32_t *order = dictionary_sorted(&tree->frames, by_size_of_change, (void *)tree);
    *count = 0;
    for (uint32_t i = 0; i < dictionary_count(&tree->frames); i++)
        if (strcmp(call_tree_frame(tree, order[i]).kind, "process") != 0)
            order[(*count)++] = order[i];
    *shown = limit ? LESSER(*count, limit) : *count;
    qsort_r(order, *shown, sizeof(*order), by_growth, (void *)tree);
    return order;
}

json_t *change_fields(struct change change)
{
    return json_pack("{sf sf sf sb}", "change", change.estimate, "low", change.low, "high", change.high,
                     "significant", change_is_significant(change));
}

void tree_write_change(struct buffer *out, const struct call_tree *tree)
{
    const struct call_side *own = &tree->sides[SIDE_SELECTION];
    const struct call_side *base = &tree->sides[SIDE_BASE];
    buffer_print(out, "the cost for each ");
    buffer_escape(out, tree->per ? tree->per : "second", strlen(tree->per ? tree->per : "second"), "");
    buffer_print(out, " changed by %+.1f%% (95%% interval %+.1f%% to %+.1f%%), ", 100 * tree->change.estimate,
                 100 * tree->change.low, 100 * tree->change.high);
    if (own->measured > 1 || base->measured > 1)
        buffer_print(out, "from %u %s%s against %u %s%s.", own->measured, own->by_runs ? "run" : "device",
                     own->measured == 1 ? "" : "s", base->measured, base->by_runs ? "run" : "device",
                     base->measured == 1 ? "" : "s");
    else
        buffer_print(out, "by the noise of sampling alone. One run a side cannot show how runs vary.");
}

void tree_write_json(struct buffer *out, const struct call_tree *tree)
{
    size_t count;
    uint32_t *order = rank_functions(tree, 0, &count, &count);
    const char *event = call_tree_event(tree);
    for (size_t i = 0; i < count; i++) {
        struct call_frame frame = call_tree_frame(tree, order[i]);
        const struct call_sums *sums = frame.sums;
        json_t *row = json_pack(
            "{ss ss ss ss ss sf sf sf sf sf sf sI sI}", "function", frame.name, "module", frame.module,
            "kind", frame.kind, "event", event, "unit", call_tree_unit(tree), "self_change",
            growth(tree, sums->self), "self",
            call_tree_load(tree, SIDE_SELECTION, sums->self[SIDE_SELECTION]), "base_self",
            call_tree_load(tree, SIDE_BASE, sums->self[SIDE_BASE]), "total_change", growth(tree, sums->total),
            "total", call_tree_load(tree, SIDE_SELECTION, sums->total[SIDE_SELECTION]), "base_total",
            call_tree_load(tree, SIDE_BASE, sums->total[SIDE_BASE]), "samples",
            (json_int_t)sums->samples[SIDE_SELECTION], "base_samples", (json_int_t)sums->samples[SIDE_BASE]);
        if (tree->is_judged)
            json_object_update_new(row, change_fields(sums->change));
        if (tree->per)
            json_object_set_new(row, "per", json_string(tree->per));
        listing_write_json(out, row);
        json_decref(row);
    }
    free(order);
}

static bool counts_cores(const struct call_tree *tree)
{
    return !tree->per && event_is_clock(call_tree_measure(tree));
}

/* Of one width, so that a column lines up. */
static json_t *load_text(const struct call_tree *tree, double load, bool with_sign)
{
    size_t power = 0;
    for (; !counts_cores(tree) && fabs(load) >= 1000 && power < 4; power++)
        load /= 1000;
    return json_sprintf(with_sign ? "%+7.2f%c" : "%6.2f%c", counts_cores(tree) ? 100 * load : load,
                        counts_cores(tree) ? '%' : " kMGT"[power]);
}

static json_t *margin_text(const struct call_tree *tree, struct change change)
{
    json_t *load = load_text(tree,
                             (change.high - change.estimate) *
                                 call_tree_load(tree, SIDE_BASE, tree->sides[SIDE_BASE].weight),
                             false);
    json_t *text =
        json_sprintf("%s %s", json_string_value(load), change_is_significant(change) ? "" : "noise");
    json_decref(load);
    return text;
}

static void write_side(struct buffer *out, const struct call_tree *tree, enum side number, const char *title)
{
    const struct call_side *side = &tree->sides[number];
    json_t *load = load_text(tree, call_tree_load(tree, number, side->weight), false);
    buffer_print(out, "%-10s %s, from %" PRIu64 " samples in %.1fs of %u device%s.", title,
                 json_string_value(load), side->samples, (double)side->device_ns / NS_PER_S, side->devices,
                 side->devices == 1 ? "" : "s");
    if (side->samples_dropped)
        buffer_print(out, " %" PRId64 " more were dropped; `query health` says why.", side->samples_dropped);
    buffer_print(out, "\n");
    json_decref(load);
}

static void write_summary(struct buffer *out, const struct call_tree *tree, size_t unshown)
{
    const char *event = call_tree_event(tree);
    buffer_print(out, "\n");
    write_side(out, tree, SIDE_BASE, "Base:");
    write_side(out, tree, SIDE_SELECTION, "Selection:");
    buffer_print(out, "Figures are %s", tree->by_samples ? "samples of " : "");
    buffer_escape(out, event, strlen(event), "");
    if (tree->per)
        buffer_print(out, "%s for each %.*s.\n", event_is_in_ns(call_tree_measure(tree)) ? " in ns" : "",
                     (int)strcspn(tree->per, "\033\r\n"), tree->per);
    else
        buffer_print(out, " %s, for one device.\n",
                     counts_cores(tree) ? "as a share of one core" : "a second");
    if (tree->is_judged) {
        buffer_print(out, "In all, ");
        tree_write_change(out, tree);
        buffer_print(out, "%s\n", change_is_significant(tree->change) ? "" : " That may be noise.");
    }
    if (unshown)
        buffer_print(out, "%zu functions that changed less are not shown; --limit 0 shows all.\n", unshown);
}

void tree_write_top(struct buffer *out, const struct call_tree *tree, uint64_t limit)
{
    static const struct column columns[] = {
        {"CHANGE", "change"},      {"GIVE OR TAKE", "margin"},
        {"BASE", "base"},          {"SELECTION", "self"},
        {"WITH CALLEES", "total"}, {"MODULE", "module"},
        {"FUNCTION", "function"},  {0},
    };
    size_t shown;
    size_t count;
    uint32_t *order = rank_functions(tree, limit, &shown, &count);
    json_t *rows = json_array();
    for (size_t i = 0; i < shown; i++) {
        struct call_frame frame = call_tree_frame(tree, order[i]);
        const uint64_t *self = frame.sums->self;
        json_array_append_new(
            rows,
            json_pack("{so so so so ss ss}", "change", load_text(tree, growth(tree, self), true), "base",
                      load_text(tree, call_tree_load(tree, SIDE_BASE, self[SIDE_BASE]), false), "self",
                      load_text(tree, call_tree_load(tree, SIDE_SELECTION, self[SIDE_SELECTION]), false),
                      "total", load_text(tree, growth(tree, frame.sums->total), true), "module", frame.module,
                      "function", frame.name));
        if (tree->is_judged && frame.sums->change.high > frame.sums->change.low)
            json_object_set_new(json_array_get(rows, i), "margin", margin_text(tree, frame.sums->change));
    }
    listing_write(out, rows, columns, "No sample matches.");
    write_summary(out, tree, count - shown);
    json_decref(rows);
    free(order);
}

static void write_path(struct buffer *out, const struct call_tree *tree, uint32_t number, struct buffer *path)
{
    path->size = 0;
    while (number != CALL_ROOT) {
        const struct call_node *node = dictionary_key(&tree->nodes, number);
        *BUFFER_PUSH(path, uint32_t) = node->frame;
        number = node->parent;
    }
    for (size_t i = BUFFER_COUNT(path, uint32_t); i-- > 0;) {
        struct call_frame frame = call_tree_frame(tree, BUFFER_ITEMS(path, uint32_t)[i]);
        bool in_kernel = strcmp(frame.kind, "kernel") == 0 || strcmp(frame.kind, "bpf") == 0;
        buffer_escape(out, frame.name, strlen(frame.name), ";");
        buffer_print(out, "%s%s", in_kernel ? "_[k]" : "", i ? ";" : "");
    }
}

void tree_write_folded(struct buffer *out, const struct call_tree *tree)
{
    uint32_t count = dictionary_count(&tree->nodes);
    uint64_t(*own)[SIDES] = must_allocate(count, sizeof(*own));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t parent = ((const struct call_node *)dictionary_key(&tree->nodes, i))->parent;
        memcpy(own[i], dictionary_value(&tree->nodes, i), sizeof(*own));
        for (size_t side = 0; side < SIDES && parent != CALL_ROOT; side++)
            own[parent][side] -= own[i][side];
    }
    double scale = call_tree_load(tree, SIDE_BASE, 1) / call_tree_load(tree, SIDE_SELECTION, 1);
    struct buffer path = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!own[i][SIDE_BASE] && !own[i][SIDE_SELECTION])
            continue;
        write_path(out, tree, i, &path);
        buffer_print(out, " %.0f %" PRIu64 "\n", (double)own[i][SIDE_BASE] * scale, own[i][SIDE_SELECTION]);
    }
    buffer_free(&path);
    free(own);
}
