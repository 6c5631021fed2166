#include "collector/query/judge.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/query/unit_reader.h"

struct evidence {
    struct exposures exposures[SIDES];
    struct moments whole[SIDES];
    struct moments (*frames)[SIDES];
};

/* A weight that was counted would pass for one huge sample, and make all of them seem that coarse. This gives
 * the number of samples that the whole is worth. */
static double samples_worth(const struct moments *whole, const struct moments *counted)
{
    double sampled = whole->weight - counted->weight;
    return sampled > 0 ? (whole->samples - counted->samples) * (whole->weight / sampled) : whole->weight;
}

/* A unit that has none of what the tree is `per` still has its weight. */
static void add_units(struct evidence *evidence, struct call_tree *tree, enum side side,
                      const struct units *units)
{
    struct moments counted = {0};
    for (const struct unit *unit = units->at; unit < units->at + units->count; unit++) {
        struct moments sum = {0};
        for (size_t i = 0; i < BUFFER_COUNT(&unit->functions, struct unit_function); i++) {
            const struct unit_function *own = &BUFFER_ITEMS(&unit->functions, struct unit_function)[i];
            const void *key = dictionary_key(&units->functions, own->function);
            size_t size = dictionary_key_size(&units->functions, own->function);
            double weight = (double)(tree->by_samples ? own->samples : own->weight);
            moments_add(&sum, weight, (double)own->samples, 0);
            if (unit->sampled_ns && strcmp(strchr(key, 0) + 1, WIRE_NOT_SAMPLED) == 0)
                moments_add(&counted, weight, (double)own->samples, 0);
            if (dictionary_has(&tree->frames, key, size))
                moments_add(&evidence->frames[intern_find(&tree->frames.keys, key, size)][side], weight,
                            (double)own->samples, unit->exposure);
        }
        if (!unit->sampled_ns)
            continue;
        moments_add(&evidence->whole[side], sum.weight, sum.samples, unit->exposure);
        exposures_add(&evidence->exposures[side], unit->exposure);
    }
    evidence->whole[side].samples = samples_worth(&evidence->whole[side], &counted);
    tree->sides[side].units = evidence->exposures[side].sum;
    tree->sides[side].measured = evidence->exposures[side].units;
    tree->sides[side].by_runs = units->are_runs;
}

void call_tree_judge(struct call_tree *tree, struct query *query)
{
    uint32_t count = dictionary_count(&tree->frames);
    struct evidence evidence = {.frames = must_allocate(count, sizeof(*evidence.frames))};
    struct query part = *query;
    for (enum side side = 0; side < SIDES; side++) {
        struct units units;
        part.roster = &query->roster[side];
        units_read(&units, &part, true);
        add_units(&evidence, tree, side, &units);
        units_free(&units);
    }
    tree->is_judged = evidence.exposures[SIDE_SELECTION].sum > 0 && evidence.exposures[SIDE_BASE].sum > 0 &&
                      evidence.whole[SIDE_BASE].weight > 0;
    uint32_t comparisons = 0;
    for (uint32_t i = 0; i < count; i++)
        comparisons += evidence.frames[i][SIDE_SELECTION].samples + evidence.frames[i][SIDE_BASE].samples > 0;
    for (uint32_t i = 0; tree->is_judged && i < count; i++)
        if (evidence.frames[i][SIDE_SELECTION].samples + evidence.frames[i][SIDE_BASE].samples > 0)
            ((struct call_sums *)dictionary_value(&tree->frames, i))->change =
                change_of_part(evidence.frames[i], evidence.whole, evidence.exposures, comparisons);
    if (tree->is_judged)
        tree->change = change_of_whole(evidence.whole, evidence.exposures);
    free(evidence.frames);
}

/* A side that was not measured is not a side that was idle. */
bool call_tree_require_sides(const struct call_tree *tree, struct query *query)
{
    const char *event = call_tree_event(tree);
    for (int side = SIDES - 1; side >= 0 && query->result == 0; side--) {
        const char *name = side == SIDE_BASE ? "base" : "selection";
        if (!tree->sides[side].device_ns && query->roster[side].run_count && tree->sides[!side].device_ns &&
            !query->request->event)
            query->result = error_set(
                query->error, EINVAL,
                "the %s was not sampled%s%s in its range, apart from what the other side has: the two may be "
                "the same data. "
                "There is nothing to compare; `query labels` and `query devices` list what is stored",
                name, *event ? " on " : "", event);
        else if (!tree->sides[side].device_ns)
            query->result =
                error_set(query->error, EINVAL,
                          "the %s was not sampled%s%s in its range, so there is nothing to compare; "
                          "`query labels` and `query devices` list what is stored",
                          name, *event ? " on " : "", event);
    }
    for (int side = SIDES - 1; side >= 0 && query->result == 0; side--)
        if (tree->per && tree->sides[side].units <= 0)
            query->result = error_set(
                query->error, EINVAL,
                "the %s has no %s%s to divide by; --per takes the word run, the word packet, or an event "
                "that `query counters` lists",
                side == SIDE_BASE ? "base" : "selection", tree->per,
                strcmp(tree->per, "packet") == 0 ? "s" : "");
    return query->result == 0;
}
