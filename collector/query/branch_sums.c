#include "collector/query/branch_sums.h"

#include <stdlib.h>
#include <strings.h>

#include "collector/base/box_text.h"

/* What the numbers in one batch stand for. */
struct batch_tables {
    const WireProfile *wire;
    uint32_t *modules;
    bool *tasks; /* whether each passes the filters */
    uint32_t events[WIRE_BRANCH_EVENTS_MAX];
};

static bool has_room(const struct branch_sums *sums)
{
    return query_within(sums->query, namer_bytes(&sums->namer) + dictionary_bytes(&sums->texts) +
                                         dictionary_bytes(&sums->modules) + dictionary_bytes(&sums->items) +
                                         dictionary_bytes(&sums->counters) + dictionary_bytes(&sums->leaves));
}

static uint32_t add_module(struct branch_sums *sums, const WireModule *wire)
{
    uint32_t known_as = namer_module(&sums->namer, wire);
    bool added;
    uint32_t number = dictionary_add(&sums->modules, &known_as, sizeof(known_as), &added);
    if (!added)
        return number;
    const char *wanted = sums->query->request->module;
    const char *name = box_text(&sums->text, wire->name);
    struct id_text id = box_id_text(wire->build_id);
    *(struct branch_module *)dictionary_value(&sums->modules, number) = (struct branch_module){
        .namer_module = known_as,
        .name = dictionary_add_text(&sums->texts, name),
        .build_id = dictionary_add_text(&sums->texts, id.text),
        .chosen = !wanted || strcmp(wanted, name) == 0 || (*id.text && strcasecmp(wanted, id.text) == 0),
    };
    return number;
}

static void add_counter(struct branch_sums *sums, uint32_t item, struct logged_sum counted)
{
    const uint32_t key[] = {item, counted.event};
    bool added;
    uint32_t number = dictionary_add(&sums->counters, key, sizeof(key), &added);
    struct logged_sum *logged = dictionary_value(&sums->counters, number);
    struct branch_sum *sum = dictionary_value(&sums->items, item);
    if (added) {
        *logged = (struct logged_sum){.event = counted.event, .next = sum->counters};
        sum->counters = number + 1;
    }
    logged->sum += counted.sum;
    logged->saturated += counted.saturated;
}

static void add_item(struct branch_sums *sums, const struct batch_tables *tables, size_t i,
                     const struct branch_ends *ends)
{
    const WireProfile *wire = tables->wire;
    uint32_t item = dictionary_add(&sums->items, ends, sizeof(*ends), NULL);
    struct branch_sum *sum = dictionary_value(&sums->items, item);
    sum->count += wire->branch_count[i];
    sum->judged += ends->is_run ? 0 : wire->branch_count[i] - wire->branch_unjudged[i];
    sum->mispredicted += wire->branch_mispredicted[i];
    sum->timed += wire->branch_count[i] - wire->branch_untimed[i];
    sum->cycles += wire->branch_cycles[i];
    for (size_t slot = wire->n_branch_events; slot-- > 0;) {
        size_t at = slot * wire->n_branch_count + i;
        add_counter(sums, item,
                    (struct logged_sum){.event = tables->events[slot],
                                        .sum = wire->branch_counters[at],
                                        .saturated = wire->branch_saturated[at]});
    }
}

static bool passes(const struct branch_sums *sums, const struct batch_tables *tables, uint32_t task,
                   uint32_t cpu)
{
    int64_t wanted = sums->query->request->cpu;
    return tables->tasks[task] && (wanted < 0 || cpu == wanted);
}

static void add_items(struct branch_sums *sums, const struct batch_tables *tables)
{
    const WireProfile *wire = tables->wire;
    uint64_t from = 0;
    for (size_t i = 0; i < wire->n_branch_count && has_room(sums); i++) {
        from += (uint64_t)wire->branch_from_delta[i];
        struct branch_ends ends = {
            {from, tables->modules[wire->branch_from_module[i]]},
            {from + (uint64_t)wire->branch_to_delta[i], tables->modules[wire->branch_to_module[i]]},
            wire->branch_is_run[i] != 0};
        if (passes(sums, tables, wire->branch_task[i], wire->branch_cpu[i]) &&
            (branch_sums_module(sums, ends.from)->chosen || branch_sums_module(sums, ends.to)->chosen))
            add_item(sums, tables, i, &ends);
    }
}

/* The last frame of each stack, from number 1 on. The caller frees it. */
static struct code_place *find_leaves(const struct batch_tables *tables)
{
    const WireProfile *wire = tables->wire;
    struct code_place *leaves = must_allocate(wire->n_stack_shared + 1, sizeof(*leaves));
    uint64_t *offsets = must_allocate(wire->n_modules, sizeof(*offsets));
    struct code_place frames[WIRE_STACK_MAX] = {0};
    leaves[0].module = UINT64_MAX;
    for (size_t stack = 0, frame = 0; stack < wire->n_stack_shared; stack++) {
        size_t depth = wire->stack_shared[stack];
        for (size_t end = frame + wire->stack_fresh[stack]; frame < end; frame++) {
            uint32_t module = wire->frame_module[frame];
            offsets[module] += (uint64_t)wire->frame_offset_delta[frame];
            frames[depth++] = (struct code_place){offsets[module], tables->modules[module]};
        }
        leaves[stack + 1] = depth ? frames[depth - 1] : leaves[0];
    }
    free(offsets);
    return leaves;
}

static void add_leaves(struct branch_sums *sums, const struct batch_tables *tables)
{
    const WireProfile *wire = tables->wire;
    struct code_place *leaves = find_leaves(tables);
    int64_t user_stack = 0;
    for (size_t i = 0; i < wire->n_row_samples && has_room(sums); i++) {
        user_stack += wire->row_user_stack_delta[i];
        struct code_place leaf = leaves[wire->row_kernel_stack[i] ? wire->row_kernel_stack[i] : user_stack];
        if (leaf.module != UINT64_MAX && branch_sums_module(sums, leaf)->chosen &&
            passes(sums, tables, wire->row_task[i], wire->row_cpu[i]))
            *(uint64_t *)dictionary_entry(&sums->leaves, &leaf, sizeof(leaf), NULL) += wire->row_samples[i];
    }
    free(leaves);
}

static void add_profile(struct branch_sums *sums, const WireProfile *wire)
{
    const struct request *request = sums->query->request;
    bool wants_leaves = request->format == FORMAT_AUTOFDO;
    if ((!wire->n_branch_count && !wants_leaves) ||
        (request->event && strcmp(box_text(&sums->text, wire->event), request->event) != 0))
        return;
    struct batch_tables tables = {.wire = wire,
                                  .modules = must_allocate(wire->n_modules, sizeof(*tables.modules)),
                                  .tasks = must_allocate(wire->n_tasks, sizeof(*tables.tasks))};
    for (size_t i = 0; i < wire->n_modules && has_room(sums); i++)
        tables.modules[i] = add_module(sums, wire->modules[i]);
    for (size_t i = 0; i < wire->n_tasks; i++)
        tables.tasks[i] =
            (!request->comm || strcmp(box_text(&sums->text, wire->tasks[i]->comm), request->comm) == 0) &&
            request_matches_cgroup(request, box_text(&sums->text, wire->tasks[i]->cgroup));
    for (size_t i = 0; i < wire->n_branch_events; i++)
        tables.events[i] = dictionary_add_text(&sums->texts, box_text(&sums->text, wire->branch_events[i]));
    add_items(sums, &tables);
    if (wants_leaves)
        add_leaves(sums, &tables);
    free(tables.tasks);
    free(tables.modules);
}

static bool add_batch(void *context, const struct stored_batch *stored)
{
    struct branch_sums *sums = context;
    const WireBatch *body = query_unpack(sums->query, stored);
    if (body && body->profile)
        add_profile(sums, body->profile);
    return has_room(sums);
}

static bool add_run(void *context, const struct store_run *run)
{
    struct branch_sums *sums = context;
    store_batches(sums->query->querier->store, run, BATCH_MEASUREMENTS, &sums->query->request->selection,
                  add_batch, sums);
    return sums->query->result == 0;
}

void branch_sums_read(struct branch_sums *sums, struct query *query)
{
    *sums = (struct branch_sums){.query = query,
                                 .modules.value_size = sizeof(struct branch_module),
                                 .items.value_size = sizeof(struct branch_sum),
                                 .counters.value_size = sizeof(struct logged_sum),
                                 .leaves.value_size = sizeof(uint64_t)};
    namer_init(&sums->namer, query->querier->store, &query->querier->symbols);
    store_runs(query->querier->store, &query->request->selection, add_run, sums);
}

void branch_sums_free(struct branch_sums *sums)
{
    namer_free(&sums->namer);
    dictionary_free(&sums->texts);
    dictionary_free(&sums->modules);
    dictionary_free(&sums->items);
    dictionary_free(&sums->counters);
    dictionary_free(&sums->leaves);
    buffer_free(&sums->text);
}
