#include "collector/query/branch_reader.h"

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

static bool has_room(const struct branch_reader *reader)
{
    return query_within(
        reader->query, namer_bytes(&reader->namer) + dictionary_bytes(&reader->sums.texts) +
                           dictionary_bytes(&reader->sums.modules) + dictionary_bytes(&reader->sums.items) +
                           dictionary_bytes(&reader->sums.counters) + dictionary_bytes(&reader->sums.leaves));
}

static uint32_t add_module(struct branch_reader *reader, const WireModule *wire)
{
    uint32_t known_as = namer_module(&reader->namer, wire);
    bool added;
    uint32_t number = dictionary_add(&reader->sums.modules, &known_as, sizeof(known_as), &added);
    if (!added)
        return number;
    const char *wanted = reader->query->request->module;
    const char *name = box_text(&reader->text, wire->name);
    struct id_text id = box_id_text(wire->build_id);
    *(struct branch_module *)dictionary_value(&reader->sums.modules, number) = (struct branch_module){
        .namer_module = known_as,
        .name = dictionary_add_text(&reader->sums.texts, name),
        .build_id = dictionary_add_text(&reader->sums.texts, id.text),
        .chosen = !wanted || strcmp(wanted, name) == 0 || (*id.text && strcasecmp(wanted, id.text) == 0),
    };
    return number;
}

static void add_counter(struct branch_reader *reader, uint32_t item, struct logged_sum counted)
{
    const uint32_t key[] = {item, counted.event};
    bool added;
    uint32_t number = dictionary_add(&reader->sums.counters, key, sizeof(key), &added);
    struct logged_sum *logged = dictionary_value(&reader->sums.counters, number);
    struct branch_sum *sum = dictionary_value(&reader->sums.items, item);
    if (added) {
        *logged = (struct logged_sum){.event = counted.event, .next = sum->counters};
        sum->counters = number + 1;
    }
    logged->sum += counted.sum;
    logged->saturated += counted.saturated;
}

static void add_item(struct branch_reader *reader, const struct batch_tables *tables, size_t i,
                     const struct branch_ends *ends)
{
    const WireProfile *wire = tables->wire;
    uint32_t item = dictionary_add(&reader->sums.items, ends, sizeof(*ends), NULL);
    struct branch_sum *sum = dictionary_value(&reader->sums.items, item);
    sum->count += wire->branch_count[i];
    sum->judged += ends->is_run ? 0 : wire->branch_count[i] - wire->branch_unjudged[i];
    sum->mispredicted += wire->branch_mispredicted[i];
    sum->timed += wire->branch_count[i] - wire->branch_untimed[i];
    sum->cycles += wire->branch_cycles[i];
    for (size_t slot = wire->n_branch_events; slot-- > 0;) {
        size_t at = slot * wire->n_branch_count + i;
        add_counter(reader, item,
                    (struct logged_sum){.event = tables->events[slot],
                                        .sum = wire->branch_counters[at],
                                        .saturated = wire->branch_saturated[at]});
    }
}

static bool passes(const struct branch_reader *reader, const struct batch_tables *tables, uint32_t task,
                   uint32_t cpu)
{
    int64_t wanted = reader->query->request->cpu;
    return tables->tasks[task] && (wanted < 0 || cpu == wanted);
}

static void add_items(struct branch_reader *reader, const struct batch_tables *tables)
{
    const WireProfile *wire = tables->wire;
    uint64_t from = 0;
    for (size_t i = 0; i < wire->n_branch_count && has_room(reader); i++) {
        from += (uint64_t)wire->branch_from_delta[i];
        struct branch_ends ends = {
            {from, tables->modules[wire->branch_from_module[i]]},
            {from + (uint64_t)wire->branch_to_delta[i], tables->modules[wire->branch_to_module[i]]},
            wire->branch_is_run[i] != 0};
        if (passes(reader, tables, wire->branch_task[i], wire->branch_cpu[i]) &&
            (branch_sums_module(&reader->sums, ends.from)->chosen ||
             branch_sums_module(&reader->sums, ends.to)->chosen))
            add_item(reader, tables, i, &ends);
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

static void add_leaves(struct branch_reader *reader, const struct batch_tables *tables)
{
    const WireProfile *wire = tables->wire;
    struct code_place *leaves = find_leaves(tables);
    int64_t user_stack = 0;
    for (size_t i = 0; i < wire->n_row_samples && has_room(reader); i++) {
        user_stack += wire->row_user_stack_delta[i];
        struct code_place leaf = leaves[wire->row_kernel_stack[i] ? wire->row_kernel_stack[i] : user_stack];
        if (leaf.module != UINT64_MAX && branch_sums_module(&reader->sums, leaf)->chosen &&
            passes(reader, tables, wire->row_task[i], wire->row_cpu[i]))
            *(uint64_t *)dictionary_entry(&reader->sums.leaves, &leaf, sizeof(leaf), NULL) +=
                wire->row_samples[i];
    }
    free(leaves);
}

static void add_profile(struct branch_reader *reader, const WireProfile *wire)
{
    const struct request *request = reader->query->request;
    bool wants_leaves = request->format == FORMAT_AUTOFDO;
    if ((!wire->n_branch_count && !wants_leaves) ||
        (request->event && strcmp(box_text(&reader->text, wire->event), request->event) != 0))
        return;
    struct batch_tables tables = {.wire = wire,
                                  .modules = must_allocate(wire->n_modules, sizeof(*tables.modules)),
                                  .tasks = must_allocate(wire->n_tasks, sizeof(*tables.tasks))};
    for (size_t i = 0; i < wire->n_modules && has_room(reader); i++)
        tables.modules[i] = add_module(reader, wire->modules[i]);
    for (size_t i = 0; i < wire->n_tasks; i++)
        tables.tasks[i] =
            (!request->comm || strcmp(box_text(&reader->text, wire->tasks[i]->comm), request->comm) == 0) &&
            request_matches_cgroup(request, box_text(&reader->text, wire->tasks[i]->cgroup));
    for (size_t i = 0; i < wire->n_branch_events; i++)
        tables.events[i] =
            dictionary_add_text(&reader->sums.texts, box_text(&reader->text, wire->branch_events[i]));
    add_items(reader, &tables);
    if (wants_leaves)
        add_leaves(reader, &tables);
    free(tables.tasks);
    free(tables.modules);
}

static bool add_batch(void *context, const struct stored_batch *stored)
{
    struct branch_reader *reader = context;
    const WireBatch *body = query_unpack(reader->query, stored);
    if (body && body->profile)
        add_profile(reader, body->profile);
    return has_room(reader);
}

static bool add_run(void *context, const struct store_run *run)
{
    struct branch_reader *reader = context;
    store_batches(reader->query->querier->store, run, BATCH_MEASUREMENTS, &reader->query->request->selection,
                  add_batch, reader);
    return reader->query->result == 0;
}

void branch_reader_read(struct branch_reader *reader, struct query *query)
{
    *reader = (struct branch_reader){.query = query};
    branch_sums_init(&reader->sums);
    namer_init(&reader->namer, query->querier->store, &query->querier->symbols);
    store_runs(query->querier->store, &query->request->selection, add_run, reader);
}

void branch_reader_free(struct branch_reader *reader)
{
    namer_free(&reader->namer);
    branch_sums_free(&reader->sums);
    buffer_free(&reader->text);
}
