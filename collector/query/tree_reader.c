#include "collector/query/tree_reader.h"

#include <stdio.h>
#include <stdlib.h>

#include "collector/query/sampled_time.h"
#include "collector/symbolise/named_profile.h"
#include "collector/symbolise/program_name.h"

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
    static const char *const kinds[] = {
        [ORIGIN_USER] = "user", [ORIGIN_KERNEL] = "kernel", [ORIGIN_BPF] = "bpf"};
    if (grower->frames[number])
        return grower->frames[number] - 1;
    struct call_tree *tree = grower->tree;
    struct function function = namer_describe(&grower->profile.namer, number);
    uint32_t frame = add_frame(grower, kinds[function.origin], function.label, function.module);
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

static void add_sample(struct grower *grower, const struct named_sample *sample)
{
    struct call_tree *tree = grower->tree;
    enum side side = grower->side;
    uint64_t weight = sample->counts.weight;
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
    char cpu[16];
    snprintf(cpu, sizeof(cpu), "%u", sample->cpu);
    add_choice(&tree->comms, sample->comm, weight);
    add_choice(&tree->cgroups, sample->cgroup, weight);
    add_choice(&tree->cpus, sample->cpu == WIRE_CPU_UNKNOWN ? "" : cpu, weight);
}

static void add_side(struct grower *grower, struct query *query)
{
    struct call_tree *tree = grower->tree;
    struct named_profile *profile = &grower->profile;
    named_profile_init(profile, query->querier->store, &query->querier->symbols);
    profile->namer.shows_lines = query->request->lines;
    profile->namer.detail = query->request->lines ? DETAIL_PLACES : DETAIL_NAMES;
    query_merge_profile(query, profile);
    grower->frames = must_allocate(dictionary_count(&profile->namer.functions), sizeof(*grower->frames));
    struct named_sample *sample = must_allocate(1, sizeof(*sample));
    size_t profile_bytes = named_profile_bytes(profile);
    for (uint32_t row = 0; row < dictionary_count(&profile->rows) &&
                           query_within(query, profile_bytes + dictionary_bytes(&tree->nodes) +
                                                   dictionary_bytes(&tree->frames));
         row++) {
        named_profile_sample(profile, row, sample);
        add_sample(grower, sample);
    }
    tree->sides[grower->side].samples = profile->total.samples;
    tree->sides[grower->side].weight = profile->total.weight;
    if (query->result == 0 && query->request->format == FORMAT_TOP)
        tree->sides[grower->side].samples_dropped = query_samples_dropped(query);
    free(sample);
    free(grower->frames);
    named_profile_free(profile);
}

static void choose_event(struct call_tree *tree, struct query *query,
                         const struct store_selection *selections)
{
    struct sampled_time times[SIDES] = {0};
    for (size_t side = 0; side < tree->side_count; side++)
        sampled_time_read(&times[side], query->querier->store, &selections[side]);
    const char *event = query->request->event;
    if (!event)
        event = sampled_time_main_event(&times[SIDE_SELECTION], &times[SIDE_BASE]);
    buffer_append(&tree->event, event, strlen(event) + 1);
    for (size_t side = 0; side < tree->side_count; side++) {
        struct event_time time = sampled_time_of(&times[side], call_tree_event(tree));
        tree->sides[side].device_ns = time.device_ns;
        tree->sides[side].devices = time.devices;
        for (uint32_t i = 0; i < dictionary_count(&times[side].events); i++) {
            const char *name = dictionary_key(&times[side].events, i);
            add_choice(&tree->events, name, (uint64_t)sampled_time_of(&times[side], name).device_ns);
        }
        sampled_time_free(&times[side]);
    }
}

void call_tree_read(struct call_tree *tree, struct query *query, bool with_base)
{
    call_tree_init(tree, with_base ? SIDES : 1);
    const struct store_selection selections[SIDES] = {query->request->selection,
                                                      request_base(query->request)};
    choose_event(tree, query, selections);

    struct request request = *query->request;
    struct query part = *query;
    struct grower grower = {.tree = tree};
    part.request = &request;
    request.event = call_tree_event(tree);
    for (; grower.side < tree->side_count && part.result == 0; grower.side++) {
        request.selection = selections[grower.side];
        add_side(&grower, &part);
    }
    query->result = part.result;
    json_decref(selections[SIDE_BASE].labels);
    buffer_free(&grower.key);
}
