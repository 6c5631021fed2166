/* Writes a merge out as profiles, cut so that each would fit a batch even if it did not compress. */
#include <stdlib.h>

#include "collector/model/profile_merge.h"

enum {
    PART_BYTES = 400 << 10, /* the row that passes it may add 2,048 frames and as many modules */
    PART_FRAMES = 3 << 20,  /* with shared ones counted each time */
    FRAME_BYTES = 13,
    STACK_BYTES = 4,
    ROW_BYTES = 35,
    NUMBER_BYTES = 10,
    BRANCH_BYTES = 80 + 15 * WIRE_BRANCH_EVENTS_MAX,
};

struct node {
    uint32_t rank; /* in a walk of the tree of frames, so that neighbours share most */
    uint32_t depth;
    uint32_t part;       /* the last that has its frame */
    uint32_t stack_part; /* and the last that has it as a stack */
    uint32_t number;     /* of that stack, there */
};

/* Numbers of the merge's messages within one part. */
struct listed {
    uint32_t *numbers; /* plus 1 */
    struct buffer order;
    struct buffer messages;
};

struct part_row {
    const struct merged_row *key;
    struct sample_counts counts;
};

enum {
    COLUMNS_MAX = 16
};

struct writer {
    const struct profile_merge *merge;
    profile_part_visitor *visit;
    void *context;
    struct node *nodes;
    uint32_t part;
    struct listed modules;
    struct listed tasks;
    struct buffer stacks; /* of uint64_t: the rank, above the stack */
    struct buffer rows;   /* of struct part_row */
    size_t bytes;
    size_t frames;
    uint64_t samples;
    void *columns[COLUMNS_MAX];
    size_t column_count;
};

static struct node *rank_nodes(const struct profile_merge *merge)
{
    uint32_t count = dictionary_count(&merge->frames);
    struct node *nodes = must_allocate(count + 1, sizeof(*nodes));
    /* A caller is numbered before its callees. `number` first counts those below, and is then the
     * next rank. */
    for (uint32_t stack = count; stack; stack--)
        nodes[profile_merge_leaf(merge, stack)->caller].number += nodes[stack].number + 1;
    nodes[0].number = 1;
    for (uint32_t stack = 1; stack <= count; stack++) {
        struct node *caller = &nodes[profile_merge_leaf(merge, stack)->caller];
        nodes[stack].rank = caller->number;
        nodes[stack].depth = caller->depth + 1;
        caller->number += nodes[stack].number + 1;
        nodes[stack].number = nodes[stack].rank + 1;
    }
    nodes[0].number = 0;
    return nodes;
}

static uint32_t list(struct writer *writer, struct listed *listed, const struct messages *all,
                     uint32_t number)
{
    if (!listed->numbers[number]) {
        *BUFFER_PUSH(&listed->order, uint32_t) = number;
        *BUFFER_PUSH(&listed->messages, void *) = messages_get(all, number);
        listed->numbers[number] = (uint32_t)BUFFER_COUNT(&listed->order, uint32_t);
        writer->bytes += dictionary_key_size(&all->encoded, number) + 4;
    }
    return listed->numbers[number] - 1;
}

static void unlist(struct listed *listed)
{
    for (size_t i = 0; i < BUFFER_COUNT(&listed->order, uint32_t); i++)
        listed->numbers[BUFFER_ITEMS(&listed->order, uint32_t)[i]] = 0;
    listed->order.size = listed->messages.size = 0;
}

static void *column(struct writer *writer, size_t *length, size_t count, size_t size)
{
    *length = count;
    return writer->columns[writer->column_count++] = must_allocate(count, size);
}

#define COLUMN(profile, name, count)                                                                         \
    ((profile)->name = column(writer, &(profile)->n_##name, count, sizeof(*(profile)->name)))

static bool finish_part(struct writer *writer, WireProfile *profile, int64_t time_ns)
{
    profile->modules = BUFFER_ITEMS(&writer->modules.messages, WireModule *);
    profile->n_modules = BUFFER_COUNT(&writer->modules.order, uint32_t);
    profile->tasks = BUFFER_ITEMS(&writer->tasks.messages, WireTask *);
    profile->n_tasks = BUFFER_COUNT(&writer->tasks.order, uint32_t);
    bool more = writer->visit(writer->context, profile, time_ns);
    while (writer->column_count)
        free(writer->columns[--writer->column_count]);
    unlist(&writer->modules);
    unlist(&writer->tasks);
    writer->stacks.size = writer->rows.size = writer->bytes = writer->frames = writer->samples = 0;
    writer->part++;
    return more;
}

/* Returns how many frames are new to the part. */
static size_t take_stack(struct writer *writer, uint32_t stack)
{
    struct node *node = &writer->nodes[stack];
    if (!stack || node->stack_part == writer->part)
        return 0;
    node->stack_part = writer->part;
    *BUFFER_PUSH(&writer->stacks, uint64_t) = (uint64_t)node->rank << 32 | stack;
    writer->frames += node->depth;
    size_t fresh = 0;
    for (; stack && writer->nodes[stack].part != writer->part; fresh++) {
        const struct merged_frame *frame = profile_merge_leaf(writer->merge, stack);
        writer->nodes[stack].part = writer->part;
        list(writer, &writer->modules, &writer->merge->modules, frame->module);
        stack = frame->caller;
    }
    writer->bytes += STACK_BYTES + fresh * FRAME_BYTES;
    return fresh;
}

static int compare_words(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void write_stacks(struct writer *writer, WireProfile *profile, size_t frames)
{
    uint64_t *stacks = BUFFER_ITEMS(&writer->stacks, uint64_t);
    size_t count = BUFFER_COUNT(&writer->stacks, uint64_t);
    if (count)
        qsort(stacks, count, sizeof(*stacks), compare_words);
    COLUMN(profile, stack_shared, count);
    COLUMN(profile, stack_fresh, count);
    COLUMN(profile, frame_module, frames);
    COLUMN(profile, frame_offset_delta, frames);
    uint64_t *offsets = must_allocate(BUFFER_COUNT(&writer->modules.order, uint32_t), sizeof(*offsets));
    uint32_t path[WIRE_STACK_MAX + 1] = {0}; /* by depth */
    for (size_t i = 0, written = 0; i < count; i++) {
        uint32_t stack = (uint32_t)stacks[i];
        uint32_t depth = writer->nodes[stack].depth;
        uint32_t shared = depth;
        writer->nodes[stack].number = (uint32_t)i + 1;
        for (; path[shared] != stack; stack = profile_merge_leaf(writer->merge, stack)->caller)
            path[shared--] = stack;
        profile->stack_shared[i] = shared;
        profile->stack_fresh[i] = depth - shared;
        for (; shared < depth; written++) {
            const struct merged_frame *frame = profile_merge_leaf(writer->merge, path[++shared]);
            uint32_t module = writer->modules.numbers[frame->module] - 1;
            profile->frame_module[written] = module;
            profile->frame_offset_delta[written] = (int64_t)(frame->offset - offsets[module]);
            offsets[module] = frame->offset;
        }
    }
    free(offsets);
}

static bool write_rows(struct writer *writer, size_t frames)
{
    const struct part_row *rows = BUFFER_ITEMS(&writer->rows, struct part_row);
    size_t count = BUFFER_COUNT(&writer->rows, struct part_row);
    WireProfile profile = *(const WireProfile *)messages_get(&writer->merge->kinds, rows->key->kind);
    write_stacks(writer, &profile, frames);
    COLUMN(&profile, row_user_stack_delta, count);
    COLUMN(&profile, row_kernel_stack, count);
    COLUMN(&profile, row_task, count);
    COLUMN(&profile, row_cpu, count);
    COLUMN(&profile, row_samples, count);
    COLUMN(&profile, row_weight, profile.period ? 0 : count);
    COLUMN(&profile, row_reads, count * profile.n_read_events);
    for (size_t i = 0, previous = 0; i < count; i++) {
        uint32_t user_stack = writer->nodes[rows[i].key->user_stack].number;
        profile.row_user_stack_delta[i] = (int32_t)(user_stack - previous);
        previous = user_stack;
        profile.row_kernel_stack[i] = writer->nodes[rows[i].key->kernel_stack].number;
        profile.row_task[i] = writer->tasks.numbers[rows[i].key->task] - 1;
        profile.row_cpu[i] = rows[i].key->cpu;
        profile.row_samples[i] = (uint32_t)rows[i].counts.samples;
        if (!profile.period)
            profile.row_weight[i] = rows[i].counts.weight;
        for (size_t read = 0; read < profile.n_read_events; read++)
            profile.row_reads[read * count + i] = rows[i].counts.reads[read];
    }
    return finish_part(writer, &profile,
                       *(const int64_t *)dictionary_key(&writer->merge->steps, rows->key->step));
}

struct ranked_row {
    uint64_t group; /* the step, above the kind */
    uint64_t stacks;
    uint32_t number;
};

static int compare_rows(const void *left, const void *right)
{
    const struct ranked_row *a = left;
    const struct ranked_row *b = right;
    return a->group != b->group     ? ORDER(a->group, b->group)
           : a->stacks != b->stacks ? ORDER(a->stacks, b->stacks)
                                    : ORDER(a->number, b->number);
}

static struct ranked_row *rank_rows(const struct writer *writer)
{
    uint32_t count = dictionary_count(&writer->merge->rows);
    struct ranked_row *ranked = must_allocate(count, sizeof(*ranked));
    for (uint32_t i = 0; i < count; i++) {
        const struct merged_row *row = dictionary_key(&writer->merge->rows, i);
        ranked[i] = (struct ranked_row){
            (uint64_t)row->step << 32 | row->kind,
            (uint64_t)writer->nodes[row->user_stack].rank << 32 | writer->nodes[row->kernel_stack].rank, i};
    }
    qsort(ranked, count, sizeof(*ranked), compare_rows);
    return ranked;
}

/* A part counts its samples in 32 bits, so a row with more goes on in the next. */
static bool write_samples(struct writer *writer)
{
    struct ranked_row *ranked = rank_rows(writer);
    uint32_t count = dictionary_count(&writer->merge->rows);
    bool more = true;
    size_t frames = 0;
    for (uint32_t i = 0; i < count && more; i++) {
        struct part_row row = {dictionary_key(&writer->merge->rows, ranked[i].number),
                               profile_merge_counts(writer->merge, ranked[i].number)};
        const WireProfile *kind = messages_get(&writer->merge->kinds, row.key->kind);
        uint64_t left = row.counts.samples;
        do {
            row.counts.samples = LESSER(left, UINT32_MAX - writer->samples);
            left -= row.counts.samples;
            *BUFFER_PUSH(&writer->rows, struct part_row) = row;
            frames += take_stack(writer, row.key->user_stack) + take_stack(writer, row.key->kernel_stack);
            list(writer, &writer->tasks, &writer->merge->tasks, row.key->task);
            writer->samples += row.counts.samples;
            writer->bytes += ROW_BYTES + NUMBER_BYTES * kind->n_read_events;
            row.counts = (struct sample_counts){0};
            if (i + 1 == count || ranked[i + 1].group != ranked[i].group || writer->bytes > PART_BYTES ||
                writer->frames > PART_FRAMES || writer->samples == UINT32_MAX) {
                more = write_rows(writer, frames);
                frames = 0;
            }
        } while (left && more);
    }
    free(ranked);
    return more;
}

static void write_branch(struct writer *writer, WireProfile *profile, size_t i, uint32_t number,
                         uint64_t *from)
{
    const struct merged_branch *key = dictionary_key(&writer->merge->branches, number);
    const struct branch_counts *sums = dictionary_value(&writer->merge->branches, number);
    profile->branch_is_run[i] = key->is_run;
    profile->branch_task[i] = writer->tasks.numbers[key->task] - 1;
    profile->branch_cpu[i] = key->cpu;
    profile->branch_from_module[i] = writer->modules.numbers[key->from_module] - 1;
    profile->branch_from_delta[i] = (int64_t)(key->from_offset - *from);
    profile->branch_to_module[i] = writer->modules.numbers[key->to_module] - 1;
    profile->branch_to_delta[i] = (int64_t)(key->to_offset - key->from_offset);
    profile->branch_count[i] = sums->count;
    profile->branch_unjudged[i] = sums->unjudged;
    profile->branch_mispredicted[i] = sums->mispredicted;
    profile->branch_untimed[i] = sums->untimed;
    profile->branch_cycles[i] = sums->cycles;
    for (size_t event = 0; event < profile->n_branch_events; event++) {
        profile->branch_counters[event * profile->n_branch_count + i] = sums->counters[event];
        profile->branch_saturated[event * profile->n_branch_count + i] = sums->saturated[event];
    }
    *from = key->from_offset;
}

static bool write_branch_part(struct writer *writer, uint32_t kind, const uint32_t *numbers, size_t count)
{
    WireProfile profile = *(const WireProfile *)messages_get(&writer->merge->kinds, kind);
    COLUMN(&profile, branch_is_run, count);
    COLUMN(&profile, branch_task, count);
    COLUMN(&profile, branch_cpu, count);
    COLUMN(&profile, branch_from_module, count);
    COLUMN(&profile, branch_from_delta, count);
    COLUMN(&profile, branch_to_module, count);
    COLUMN(&profile, branch_to_delta, count);
    COLUMN(&profile, branch_count, count);
    COLUMN(&profile, branch_unjudged, count);
    COLUMN(&profile, branch_mispredicted, count);
    COLUMN(&profile, branch_untimed, count);
    COLUMN(&profile, branch_cycles, count);
    COLUMN(&profile, branch_counters, count * profile.n_branch_events);
    COLUMN(&profile, branch_saturated, count * profile.n_branch_events);
    uint64_t from = 0;
    for (size_t i = 0; i < count; i++)
        write_branch(writer, &profile, i, numbers[i], &from);
    return finish_part(writer, &profile, 0);
}

static int compare_branches(const void *left, const void *right, void *branches)
{
    const struct merged_branch *a = dictionary_key(branches, *(const uint32_t *)left);
    const struct merged_branch *b = dictionary_key(branches, *(const uint32_t *)right);
    return a->kind != b->kind                 ? ORDER(a->kind, b->kind)
           : a->from_module != b->from_module ? ORDER(a->from_module, b->from_module)
                                              : ORDER(a->from_offset, b->from_offset);
}

static bool write_branches(struct writer *writer)
{
    const struct dictionary *branches = &writer->merge->branches;
    uint32_t *order = dictionary_sorted(branches, compare_branches, (void *)branches);
    bool more = true;
    for (uint32_t i = 0, first = 0; i < dictionary_count(branches) && more; i++) {
        const struct merged_branch *key = dictionary_key(branches, order[i]);
        const struct merged_branch *next =
            i + 1 < dictionary_count(branches) ? dictionary_key(branches, order[i + 1]) : NULL;
        list(writer, &writer->tasks, &writer->merge->tasks, key->task);
        list(writer, &writer->modules, &writer->merge->modules, key->from_module);
        list(writer, &writer->modules, &writer->merge->modules, key->to_module);
        writer->bytes += BRANCH_BYTES;
        if (!next || next->kind != key->kind || writer->bytes > PART_BYTES) {
            more = write_branch_part(writer, key->kind, order + first, i + 1 - first);
            first = i + 1;
        }
    }
    free(order);
    return more;
}

static void free_listed(struct listed *listed)
{
    free(listed->numbers);
    buffer_free(&listed->order);
    buffer_free(&listed->messages);
}

bool profile_merge_parts(const struct profile_merge *merge, profile_part_visitor *visit, void *context)
{
    struct writer writer = {
        .merge = merge,
        .visit = visit,
        .context = context,
        .nodes = rank_nodes(merge),
        .part = 1,
        .modules.numbers = must_allocate(dictionary_count(&merge->modules.encoded), sizeof(uint32_t)),
        .tasks.numbers = must_allocate(dictionary_count(&merge->tasks.encoded), sizeof(uint32_t)),
    };
    bool more = write_samples(&writer) && write_branches(&writer);
    free(writer.nodes);
    free_listed(&writer.modules);
    free_listed(&writer.tasks);
    buffer_free(&writer.stacks);
    buffer_free(&writer.rows);
    return more;
}
