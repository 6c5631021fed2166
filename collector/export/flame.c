/* A call tree as the web page draws it. */
#include <stdlib.h>
#include <string.h>

#include "collector/base/timestamp.h"
#include "collector/export/listing.h"
#include "collector/export/tree_formats.h"
#include "collector/model/program_name.h"

enum {
    NODES_MAX = 20000,
    FRAMES_MAX = 5000, /* beside those that the nodes need */
    CHOICES_MAX = 500,
};

static double width_of(const struct call_tree *tree, const uint64_t weights[SIDES])
{
    if (tree->side_count == 1)
        return (double)weights[SIDE_SELECTION];
    return GREATER(call_tree_load(tree, SIDE_SELECTION, weights[SIDE_SELECTION]),
                   call_tree_load(tree, SIDE_BASE, weights[SIDE_BASE]));
}

static double node_width(const struct call_tree *tree, uint32_t node)
{
    return width_of(tree, dictionary_value(&tree->nodes, node));
}

static double frame_width(const struct call_tree *tree, uint32_t frame)
{
    return width_of(tree, call_tree_frame(tree, frame).sums->total);
}

static int widest_first(const void *left, const void *right)
{
    return ORDER(*(const double *)right, *(const double *)left);
}

/* At most `most` are wider than the result. No node is wider than its parent, so those form a tree. */
static double cut_off(const struct call_tree *tree, double (*width)(const struct call_tree *, uint32_t),
                      uint32_t count, uint32_t most)
{
    if (count <= most)
        return -1;
    double *widths = must_allocate(count, sizeof(*widths));
    for (uint32_t i = 0; i < count; i++)
        widths[i] = width(tree, i);
    qsort(widths, count, sizeof(*widths), widest_first);
    double result = widths[most];
    free(widths);
    return result;
}

static json_t *add_sides(json_t *list, const struct call_tree *tree, const uint64_t numbers[SIDES])
{
    for (size_t side = 0; side < tree->side_count; side++)
        json_array_append_new(list, json_integer((json_int_t)LESSER(numbers[side], INT64_MAX)));
    return list;
}

/* `places` has each frame's position in the list plus 1, or 0. */
static json_int_t list_frame(json_t *list, uint32_t *places, const struct call_tree *tree, uint32_t number)
{
    if (!places[number]) {
        struct call_frame frame = call_tree_frame(tree, number);
        json_array_append_new(list, json_pack("{ss ss* ss ss so so so}", "name", frame.name, "program",
                                              frame.program, "module", frame.module, "kind", frame.kind,
                                              "self", add_sides(json_array(), tree, frame.sums->self),
                                              "total", add_sides(json_array(), tree, frame.sums->total),
                                              "samples", add_sides(json_array(), tree, frame.sums->samples)));
        if (frame.sums->change.high > frame.sums->change.low)
            json_object_update_new(json_array_get(list, json_array_size(list) - 1),
                                   change_fields(frame.sums->change));
        places[number] = (uint32_t)json_array_size(list);
    }
    return places[number] - 1;
}

static json_t *describe_graph(const struct call_tree *tree)
{
    uint32_t node_count = dictionary_count(&tree->nodes);
    uint32_t frame_count = dictionary_count(&tree->frames);
    uint32_t *node_places = must_allocate(node_count, sizeof(*node_places));
    uint32_t *frame_places = must_allocate(frame_count, sizeof(*frame_places));
    json_t *nodes = json_array();
    json_t *frames = json_array();
    double least = cut_off(tree, node_width, node_count, NODES_MAX);
    for (uint32_t i = 0; i < node_count; i++) {
        if (node_width(tree, i) <= least)
            continue;
        const struct call_node *node = dictionary_key(&tree->nodes, i);
        json_int_t parent = node->parent == CALL_ROOT ? -1 : (json_int_t)node_places[node->parent];
        json_t *entry = json_pack("[II]", parent, list_frame(frames, frame_places, tree, node->frame));
        node_places[i] = (uint32_t)json_array_size(nodes);
        json_array_append_new(nodes, add_sides(entry, tree, dictionary_value(&tree->nodes, i)));
    }
    least = cut_off(tree, frame_width, frame_count, FRAMES_MAX);
    for (uint32_t i = 0; i < frame_count; i++)
        if (frame_width(tree, i) > least)
            list_frame(frames, frame_places, tree, i);
    free(node_places);
    free(frame_places);
    json_int_t omitted = node_count - (json_int_t)json_array_size(nodes);
    return json_pack("{so so sI}", "frames", frames, "nodes", nodes, "nodes_omitted", omitted);
}

static int heaviest_first(const void *left, const void *right, void *choices)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    int order = ORDER(*(const uint64_t *)dictionary_value(choices, b),
                      *(const uint64_t *)dictionary_value(choices, a));
    return order ? order : strcmp(dictionary_key(choices, a), dictionary_key(choices, b));
}

static json_t *list_choices(const struct dictionary *choices)
{
    json_t *list = json_array();
    uint32_t *order = dictionary_sorted(choices, heaviest_first, (void *)choices);
    for (uint32_t i = 0; i < LESSER(dictionary_count(choices), CHOICES_MAX); i++)
        if (*(const char *)dictionary_key(choices, order[i]))
            json_array_append_new(list, json_string(dictionary_key(choices, order[i])));
    free(order);
    return list;
}

static json_t *list_programs(const struct call_tree *tree)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < LESSER(dictionary_count(&tree->programs), FRAMES_MAX); i++) {
        const char *symbol = dictionary_key(&tree->programs, i);
        const char *table = symbol + strlen(symbol) + 1;
        const struct program_sum *sum = dictionary_value(&tree->programs, i);
        struct program_name program = program_name_of(symbol);
        json_array_append_new(list, json_pack("{ss ss ss? sf}", "name", program.name, "tag", program.tag,
                                              "table", *table ? table : NULL, "load",
                                              call_tree_load(tree, SIDE_SELECTION, sum->weight)));
    }
    return list;
}

void tree_write_flame(struct buffer *out, const struct call_tree *tree)
{
    json_t *sides = json_array();
    for (size_t i = 0; i < tree->side_count; i++) {
        const struct call_side *side = &tree->sides[i];
        json_t *fields = json_pack("{sI sI sI sI sI sf}", "devices", (json_int_t)side->devices, "device_ns",
                                   (json_int_t)side->device_ns, "lost_ns", (json_int_t)side->lost_ns,
                                   "samples", (json_int_t)side->samples, "weight", (json_int_t)side->weight,
                                   "rate", call_tree_load(tree, i, side->weight));
        if (tree->is_judged)
            json_object_set_new(fields, side->by_runs ? "runs" : "groups", json_integer(side->measured));
        if (side->samples_dropped)
            json_object_set_new(fields, "samples_dropped", json_integer(side->samples_dropped));
        if (tree->per)
            json_object_set_new(fields, "units", json_real(side->units));
        if (side->widened.is_set)
            json_object_update_new(
                fields, json_pack("{ss ss}", "covers_from", timestamp_format(side->widened.start_ns).text,
                                  "covers_to", timestamp_format(side->widened.end_ns).text));
        json_array_append_new(sides, fields);
    }
    const char *event = call_tree_event(tree);
    json_t *flame =
        json_pack("{ss ss ss* so s{so so so so so}}", "event", event, "unit", call_tree_unit(tree), "per",
                  tree->per, "sides", sides, "choices", "process", list_choices(&tree->processes), "comm",
                  list_choices(&tree->comms), "cgroup", list_choices(&tree->cgroups), "cpu",
                  list_choices(&tree->cpus), "event", list_choices(&tree->events));
    if (tree->is_judged)
        json_object_update_new(flame, change_fields(tree->change));
    if (tree->until_ns)
        json_object_set_new(flame, "until", json_string(timestamp_format(tree->until_ns).text));
    json_object_set_new(flame, "programs", list_programs(tree));
    json_object_update_new(flame, describe_graph(tree));
    listing_write_json(out, flame);
    json_decref(flame);
}
