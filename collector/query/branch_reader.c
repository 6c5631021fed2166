#include "collector/query/branch_reader.h"

#include <stdlib.h>
#include <strings.h>

#include "collector/base/box_text.h"

#include "collector/model/columns.h"

/* What the numbers in one batch stand for. */
struct batch_tables {
    const WireProfile *wire;
    uint32_t *modules;
    bool *tasks; /* whether each passes the filters */
    uint32_t events[WIRE_BRANCH_EVENTS_MAX];
    struct code_place *leaves; /* the last frame of each stack */
};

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

static void add_item(struct branch_reader *reader, const struct batch_tables *tables,
                     const struct branch_counts *counts, const struct branch_ends *ends)
{
    uint32_t item = dictionary_add(&reader->sums.items, ends, sizeof(*ends), NULL);
    struct branch_sum *sum = dictionary_value(&reader->sums.items, item);
    sum->count += counts->count;
    sum->judged += ends->is_run ? 0 : counts->count - counts->unjudged;
    sum->mispredicted += counts->mispredicted;
    sum->timed += counts->count - counts->untimed;
    sum->cycles += counts->cycles;
    for (size_t slot = tables->wire->n_branch_events; slot-- > 0;)
        add_counter(reader, item,
                    (struct logged_sum){.event = tables->events[slot],
                                        .sum = counts->counters[slot],
                                        .saturated = counts->saturated[slot]});
}

static bool passes(const struct branch_reader *reader, const struct batch_tables *tables, uint32_t task,
                   uint32_t cpu)
{
    int64_t wanted = reader->query->request->cpu;
    return tables->tasks[task] && (wanted < 0 || cpu == wanted);
}

static struct code_place place_of(const struct batch_tables *tables, struct column_frame frame)
{
    return (struct code_place){frame.offset, tables->modules[frame.module]};
}

static void add_items(struct branch_reader *reader, const struct batch_tables *tables)
{
    for (struct column_branch branch = {0}; columns_next_branch(tables->wire, &branch);) {
        struct branch_ends ends = {place_of(tables, branch.from), place_of(tables, branch.to), branch.is_run};
        if (passes(reader, tables, branch.task, branch.cpu) &&
            (branch_sums_module(&reader->sums, ends.from)->chosen ||
             branch_sums_module(&reader->sums, ends.to)->chosen))
            add_item(reader, tables, &branch.counts, &ends);
    }
}

static void keep_leaf(void *context, const struct column_stack *stack)
{
    struct batch_tables *tables = context;
    tables->leaves[stack->number] =
        stack->depth ? place_of(tables, stack->frames[stack->depth - 1]) : tables->leaves[0];
}

static void add_leaves(struct branch_reader *reader, struct batch_tables *tables)
{
    tables->leaves = must_allocate(tables->wire->n_stack_shared + 1, sizeof(*tables->leaves));
    tables->leaves[0].module = UINT64_MAX;
    columns_visit_stacks(tables->wire, keep_leaf, tables);
    for (struct column_row row = {0}; columns_next_row(tables->wire, &row);) {
        struct code_place leaf = tables->leaves[row.kernel_stack ? row.kernel_stack : row.user_stack];
        if (leaf.module != UINT64_MAX && branch_sums_module(&reader->sums, leaf)->chosen &&
            passes(reader, tables, row.task, row.cpu))
            *(uint64_t *)dictionary_entry(&reader->sums.leaves, &leaf, sizeof(leaf), NULL) +=
                row.counts.samples;
    }
    free(tables->leaves);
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
    for (size_t i = 0; i < wire->n_modules; i++)
        tables.modules[i] = add_module(reader, wire->modules[i]);
    for (size_t i = 0; i < wire->n_tasks; i++)
        tables.tasks[i] = request_matches_task(request, wire->tasks[i], &reader->text);
    for (size_t i = 0; i < wire->n_branch_events; i++)
        tables.events[i] =
            dictionary_add_text(&reader->sums.texts, box_text(&reader->text, wire->branch_events[i]));
    add_items(reader, &tables);
    if (wants_leaves)
        add_leaves(reader, &tables);
    free(tables.tasks);
    free(tables.modules);
}

static void add_batch(void *reader, const struct scanned_batch *batch)
{
    if (batch->body->profile)
        add_profile(reader, batch->body->profile);
}

void branch_reader_read(struct branch_reader *reader, struct query *query)
{
    *reader = (struct branch_reader){.query = query};
    branch_sums_init(&reader->sums);
    namer_init(&reader->namer, query->querier->store, &query->querier->symbols);
    query_note_covered(
        query, "The answer",
        scan_roster(query->roster, &(struct scan){.batch = add_batch, .context = reader}).extent);
}

void branch_reader_free(struct branch_reader *reader)
{
    namer_free(&reader->namer);
    branch_sums_free(&reader->sums);
    buffer_free(&reader->text);
}
