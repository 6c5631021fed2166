#include "collector/model/call_tree.h"

#include <string.h>

void call_tree_init(struct call_tree *tree, size_t side_count)
{
    const struct dictionary choices = {.value_size = sizeof(uint64_t)};
    *tree = (struct call_tree){
        .side_count = side_count,
        .frames.value_size = sizeof(struct call_sums),
        .nodes.value_size = SIDES * sizeof(uint64_t),
        .programs.value_size = sizeof(struct program_sum),
        .comms = choices,
        .processes = choices,
        .cgroups = choices,
        .cpus = choices,
        .events = choices,
    };
}

void call_tree_free(struct call_tree *tree)
{
    struct dictionary *parts[] = {&tree->frames, &tree->modules,   &tree->nodes,
                                  &tree->comms,  &tree->processes, &tree->cgroups,
                                  &tree->cpus,   &tree->events,    &tree->programs};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        dictionary_free(parts[i]);
    buffer_free(&tree->event);
}

struct call_frame call_tree_frame(const struct call_tree *tree, uint32_t frame)
{
    const char *kind = dictionary_key(&tree->frames, frame);
    const struct call_sums *sums = dictionary_value(&tree->frames, frame);
    return (struct call_frame){kind, kind + strlen(kind) + 1, dictionary_key(&tree->modules, sums->module),
                               sums->program ? dictionary_key(&tree->modules, sums->program - 1) : NULL,
                               sums};
}

const char *call_tree_event(const struct call_tree *tree)
{
    return (const char *)tree->event.bytes;
}

const char *call_tree_measure(const struct call_tree *tree)
{
    return tree->by_samples ? "samples" : call_tree_event(tree);
}

const char *call_tree_unit(const struct call_tree *tree)
{
    if (!tree->per)
        return event_unit(call_tree_measure(tree));
    return event_is_in_ns(call_tree_measure(tree)) ? "ns_per_unit" : "per_unit";
}

double call_tree_load(const struct call_tree *tree, enum side side, uint64_t weight)
{
    if (tree->per)
        return tree->sides[side].units > 0 ? (double)weight / tree->sides[side].units : 0;
    return event_load(call_tree_measure(tree), weight, tree->sides[side].device_ns);
}
