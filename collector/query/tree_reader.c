#include "collector/query/tree_reader.h"

#include <stdio.h>
#include <stdlib.h>

#include "collector/model/program_name.h"
#include "collector/query/judge.h"
#include "collector/query/profile_reader.h"

struct grower {
    struct call_tree *tree;
    enum side side;
    struct named_profile profile;
    uint32_t *frames; /* for each function, its frame plus 1 once it has one */
    uint32_t rows;    /* of both sides so far */
    struct buffer key;
};

static uint32_t add_frame(struct grower *grower, const char *kind, const char *name, const char *module)
{
    struct call_tree *tree = grower->tree;
    grower->key.size = 0;
    buffer_print(&grower->key, "%s%c%s%c", kind, 0, name, 0);
    bool added;
    uint32_t frame = dictionary_add(&tree->frames, grower->key.bytes, grower->key.size, &added);
    struct call_sums *sums = dictionary_value(&tree->frames, frame);
    uint32_t number = dictionary_add_text(&tree->modules, module);
    sums->module =
        added || sums->module == number ? number : dictionary_add_text(&tree->modules, "(several)");
    return frame;
}

static uint32_t frame_of(struct grower *grower, uint32_t number)
{

    if (grower->frames[number])
        return grower->frames[number] - 1;
    struct call_tree *tree = grower->tree;
    struct function function = namer_describe(&grower->profile.namer, number);
    uint32_t frame = add_frame(grower, origin_names[function.origin], function.label, function.module);
    if (*function.program) {
        struct program_name program = program_name_of(function.program);
        const char *known_by =
            *program.name ? program.name : program.tag; /* none has a name before Linux 4.15 */
        ((struct call_sums *)dictionary_value(&tree->frames, frame))->program =
            dictionary_add_text(&tree->modules, known_by) + 1;
    }
    grower->frames[number] = frame + 1;
    return frame;
}

static void add_choice(struct dictionary *choices, const char *text, uint64_t weight)
{
    *(uint64_t *)dictionary_entry_text(choices, text) += weight;
}

static void add_programs(struct grower *grower, const struct named_sample *sample, uint64_t weight)
{
    for (size_t depth = sample->depth - sample->kernel_depth; depth < sample->depth; depth++) {
        if (!((struct call_sums *)dictionary_value(&grower->tree->frames,
                                                   frame_of(grower, sample->functions[depth])))
                 ->program)
            continue;
        struct function function = namer_describe(&grower->profile.namer, sample->functions[depth]);
        grower->key.size = 0;
        buffer_print(&grower->key, "%s%c%s%c", function.program, 0, function.table, 0);
        struct program_sum *sum =
            dictionary_entry(&grower->tree->programs, grower->key.bytes, grower->key.size, NULL);
        sum->weight += sum->counted_row == grower->rows ? 0 : weight;
        sum->counted_row = grower->rows;
    }
}

static void add_sample(struct grower *grower, const struct named_sample *sample)
{
    struct call_tree *tree = grower->tree;
    enum side side = grower->side;
    uint64_t weight = tree->by_samples ? sample->counts.samples : sample->counts.weight;
    uint32_t row = ++grower->rows;
    struct call_node node = {CALL_ROOT, add_frame(grower, "process", sample->comm, "")};
    for (size_t depth = 0;; depth++) {
        struct call_sums *sums = dictionary_value(&tree->frames, node.frame);
        sums->total[side] += sums->counted_row == row ? 0 : weight;
        sums->counted_row = row;
        node.parent = dictionary_add(&tree->nodes, &node, sizeof(node), NULL);
        ((uint64_t *)dictionary_value(&tree->nodes, node.parent))[side] += weight;
        if (depth == sample->depth) {
            sums->self[side] += weight;
            sums->samples[side] += sample->counts.samples;
            break;
        }
        node.frame = frame_of(grower, sample->functions[depth]);
    }
    if (side == SIDE_SELECTION)
        add_programs(grower, sample, weight);
    char cpu[16];
    snprintf(cpu, sizeof(cpu), "%u", sample->cpu);
    add_choice(&tree->comms, sample->comm, weight);
    add_choice(&tree->processes, sample->process, weight);
    add_choice(&tree->cgroups, sample->cgroup, weight);
    add_choice(&tree->cpus, sample->cpu == WIRE_CPU_UNKNOWN ? "" : cpu, weight);
}

static void add_times(struct grower *grower, struct query *query, const struct series *times)
{
    struct call_tree *tree = grower->tree;
    struct call_side *side = &tree->sides[grower->side];
    struct series_point time = series_find(times, 0, call_tree_event(tree));
    side->device_ns = time.covered.ns;
    side->lost_ns = time.covered.lost_ns;
    side->devices = time.devices;
    tree->until_ns = GREATER(tree->until_ns, grower->profile.until_ns);
    for (uint32_t i = 0; i < dictionary_count(&times->events); i++) {
        const char *event = dictionary_key(&times->events, i);
        add_choice(&tree->events, event, (uint64_t)series_find(times, 0, event).covered.ns);
    }
    if (roster_is_widened(query->roster, grower->profile.extent))
        side->widened = grower->profile.extent;
    query_note_covered(query,
                       tree->side_count == 1       ? "The answer"
                       : grower->side == SIDE_BASE ? "The base"
                                                   : "The selection",
                       side->widened);
}

static void add_side(struct grower *grower, struct query *query)
{
    struct call_tree *tree = grower->tree;
    struct named_profile *profile = &grower->profile;
    struct series times = {0};
    named_profile_init(profile, query->querier->store, &query->querier->symbols);
    profile->namer.shows_lines = query->request->lines;
    profile->namer.detail = query->request->lines ? DETAIL_PLACES : DETAIL_NAMES;
    query_read_profile(query, profile, &times);
    add_times(grower, query, &times);
    grower->frames = must_allocate(dictionary_count(&profile->namer.functions), sizeof(*grower->frames));
    struct named_sample *sample = must_allocate(1, sizeof(*sample));
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, sample);
        add_sample(grower, sample);
    }
    tree->sides[grower->side].samples = profile->total.samples;
    tree->sides[grower->side].weight = tree->by_samples ? profile->total.samples : profile->total.weight;
    if (query->request->format == FORMAT_TOP || query->request->format >= FORMAT_HTML)
        tree->sides[grower->side].samples_dropped = query_samples_dropped(query, call_tree_event(tree));
    free(sample);
    free(grower->frames);
    series_free(&times);
    named_profile_free(profile);
}

static void add_span(void *series, const struct span *span)
{
    series_add_span(series, span);
}

static void choose_event(struct call_tree *tree, struct query *query)
{
    struct series times[SIDES] = {0};
    const char *event = query->request->event;
    for (size_t side = 0; side < tree->side_count && !event; side++)
        scan_roster(&query->roster[side], &(struct scan){.span = add_span, .context = &times[side]});
    event = event ? event : series_main_event(&times[SIDE_SELECTION], &times[SIDE_BASE]);
    buffer_append(&tree->event, event, strlen(event) + 1);
    for (uint32_t i = 0; i < dictionary_count(&times[SIDE_BASE].events); i++)
        dictionary_add_text(&times[SIDE_SELECTION].events, dictionary_key(&times[SIDE_BASE].events, i));
    query_note_other_events(query, &times[SIDE_SELECTION], call_tree_event(tree));
    for (size_t side = 0; side < SIDES; side++)
        series_free(&times[side]);
}

void call_tree_read(struct call_tree *tree, struct query *query, bool with_base)
{
    call_tree_init(tree, with_base ? SIDES : 1);
    tree->by_samples = query->request->samples;
    tree->per = query->request->per;
    choose_event(tree, query);

    struct request request = *query->request;
    struct query part = *query;
    struct grower grower = {.tree = tree};
    struct covered both = {0};
    part.request = &request;
    request.event = call_tree_event(tree);
    for (; grower.side < tree->side_count; grower.side++) {
        part.roster = &query->roster[grower.side];
        add_side(&grower, &part);
        covered_add(&both, (struct covered){.lost_ns = tree->sides[grower.side].lost_ns});
    }
    part.roster = query->roster;
    if (with_base)
        call_tree_judge(tree, &part);
    query_note_lost_time(query, both);
    buffer_free(&grower.key);
}
