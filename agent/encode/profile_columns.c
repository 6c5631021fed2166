#include "agent/encode/profile_columns.h"

#include "agent/encode/wire_metric.h"

struct writer {
    struct profile_columns *columns;
    struct sealer *sealer;
    const struct profile *profile;
    size_t *measured; /* if not NULL, nothing is written, and sizes are added up here */
};

void profile_columns_init(struct profile_columns *columns, struct arena *arena, const struct profile *profile)
{
    uint32_t rows = profile->rows.capacity;
    columns->rows = ARENA_ARRAY(arena, uint16_t, rows);
    columns->stacks = ARENA_ARRAY(arena, uint16_t, rows);
    columns->stack_numbers = ARENA_ARRAY(arena, uint16_t, rows + 1);
    columns->shared = ARENA_ARRAY(arena, uint8_t, rows);
    columns->task_numbers = ARENA_ARRAY(arena, uint32_t, profile->tasks.capacity);
    columns->module_numbers = ARENA_ARRAY(arena, uint32_t, profile->modules.capacity);
    columns->last_offsets = ARENA_ARRAY(arena, int64_t, profile->modules.capacity);
    columns->column = ARENA_ARRAY(arena, uint64_t, rows);
    columns->column_capacity = rows;
}

static const profile_frame *frames_of(const struct writer *writer, uint16_t stack, size_t *count)
{
    *count = intern_size(&writer->profile->stacks, stack) / sizeof(profile_frame);
    return intern_key(&writer->profile->stacks, stack);
}

/* How many frames two stacks share from the root; *before says whether the first sorts before the second. */
static inline size_t compare_stacks(const struct writer *writer, uint16_t a, uint16_t b, bool *before)
{
    size_t a_count;
    size_t b_count;
    const profile_frame *a_frames = frames_of(writer, a, &a_count);
    const profile_frame *b_frames = frames_of(writer, b, &b_count);
    size_t shared = 0;
    while (shared < a_count && shared < b_count && a_frames[shared] == b_frames[shared])
        shared++;
    *before = shared < b_count && (shared == a_count || a_frames[shared] < b_frames[shared]);
    return shared;
}

static const struct profile_row *row_at(const struct writer *writer, uint16_t row)
{
    return intern_key(&writer->profile->rows, row);
}

/* A merge sort, with the column as its spare room. musl's qsort takes several times as long. */
static void sort_stacks(const struct writer *writer)
{
    size_t count = writer->columns->stack_count;
    uint16_t *from = writer->columns->stacks;
    uint16_t *to = (uint16_t *)writer->columns->column;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t middle = LESSER(start + width, count);
            size_t end = LESSER(middle + width, count);
            for (size_t out = start, left = start, right = middle; out < end; out++) {
                bool from_right = left == middle;
                if (!from_right && right < end)
                    compare_stacks(writer, from[right], from[left], &from_right);
                to[out] = from[from_right ? right++ : left++];
            }
        }
        uint16_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != writer->columns->stacks)
        memcpy(to, from, count * sizeof(*from));
}

/* A counting sort by user stack, which makes that column's deltas 0 or 1. */
static void sort_rows(const struct writer *writer, uint32_t first)
{
    struct profile_columns *columns = writer->columns;
    uint16_t *places = memset(columns->column, 0, (columns->stack_count + 2) * sizeof(*places));
    for (uint32_t row = first; row < first + columns->row_count; row++)
        places[columns->stack_numbers[row_at(writer, (uint16_t)row)->user_stack] + 1]++;
    for (uint32_t stack = 0; stack < columns->stack_count; stack++)
        places[stack + 1] += places[stack];
    for (uint32_t row = first; row < first + columns->row_count; row++)
        columns->rows[places[columns->stack_numbers[row_at(writer, (uint16_t)row)->user_stack]]++] =
            (uint16_t)row;
}

static void order_stacks(const struct writer *writer)
{
    struct profile_columns *columns = writer->columns;
    columns->stack_count = 0;
    for (uint32_t stack = 0; stack < writer->profile->stacks.count; stack++)
        if (columns->stack_numbers[stack + 1])
            columns->stacks[columns->stack_count++] = (uint16_t)stack;
    sort_stacks(writer);

    memset(columns->module_numbers, 0, writer->profile->modules.count * sizeof(*columns->module_numbers));
    columns->stack_numbers[0] = 0;
    for (uint32_t i = 0; i < columns->stack_count; i++) {
        bool before;
        size_t count;
        const profile_frame *frames = frames_of(writer, columns->stacks[i], &count);
        columns->stack_numbers[columns->stacks[i] + 1] = (uint16_t)(i + 1);
        columns->shared[i] =
            i ? (uint8_t)compare_stacks(writer, columns->stacks[i - 1], columns->stacks[i], &before) : 0;
        for (size_t depth = columns->shared[i]; depth < count; depth++)
            columns->module_numbers[profile_frame_module(frames[depth])] = 1;
    }
}

/* Marks what the rows use, and puts stacks and rows in wire order. */
static void order(const struct writer *writer, uint32_t first, uint32_t end)
{
    struct profile_columns *columns = writer->columns;
    memset(columns->stack_numbers, 0, (writer->profile->stacks.count + 1) * sizeof(*columns->stack_numbers));
    memset(columns->task_numbers, 0, writer->profile->tasks.count * sizeof(*columns->task_numbers));
    columns->row_count = end - first;
    for (uint32_t i = 0; i < columns->row_count; i++) {
        const struct profile_row *row = row_at(writer, (uint16_t)(first + i));
        columns->stack_numbers[row->user_stack] = columns->stack_numbers[row->kernel_stack] = 1;
        columns->task_numbers[row->task] = 1;
    }
    order_stacks(writer);
    sort_rows(writer, first);
}

static void append(const struct writer *writer, WireProfile *profile)
{
    if (writer->measured)
        *writer->measured += protobuf_c_message_get_packed_size(&profile->base);
    else
        sealer_append(writer->sealer, &profile->base);
}

static void write_modules(const struct writer *writer)
{
    for (uint32_t i = 0, written = 0; i < writer->profile->modules.count; i++) {
        if (!writer->columns->module_numbers[i])
            continue;
        writer->columns->module_numbers[i] = ++written;
        const struct profile_module *key = intern_key(&writer->profile->modules, i);
        WireModule module = WIRE_INIT(MODULE);
        module.kind = key->kind;
        module.offer = key->offer;
        module.name = wire_text(key->name);
        module.build_id = wire_bytes(key->id.bytes, key->id.size);
        WireProfile part = WIRE_INIT(PROFILE);
        part.n_modules = 1;
        part.modules = (WireModule *[]){&module};
        append(writer, &part);
    }
}

static void write_tasks(const struct writer *writer)
{
    for (uint32_t i = 0, written = 0; i < writer->profile->tasks.count; i++) {
        if (!writer->columns->task_numbers[i])
            continue;
        writer->columns->task_numbers[i] = ++written;
        const struct profile_task *key = intern_key(&writer->profile->tasks, i);
        WireTask task = WIRE_INIT(TASK);
        task.comm = wire_text(key->comm);
        task.cgroup = wire_text(key->cgroup);
        WireProfile part = WIRE_INIT(PROFILE);
        part.n_tasks = 1;
        part.tasks = (WireTask *[]){&task};
        append(writer, &part);
    }
}

/* Writes `count` values of the scratch column as the field of that name. */
static void write_column(const struct writer *writer, const char *field_name, size_t count)
{
    WireProfile part = WIRE_INIT(PROFILE);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(part.base.descriptor, field_name);
    uint64_t *values = writer->columns->column;
    if (field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_SINT32)
        for (size_t i = 0; i < count; i++)
            memcpy((uint8_t *)values + i * sizeof(uint32_t), &(uint32_t){(uint32_t)values[i]},
                   sizeof(uint32_t));
    memcpy((uint8_t *)&part + field->offset, &values, sizeof(values));
    memcpy((uint8_t *)&part + field->quantifier_offset, &count, sizeof(count));
    if (count >= 128 && !writer->measured) /* a long column gets a block of its own */
        sealer_break(writer->sealer);
    if (count)
        append(writer, &part);
}

static void write_stacks(const struct writer *writer)
{
    struct profile_columns *columns = writer->columns;
    for (uint32_t i = 0; i < columns->stack_count; i++)
        columns->column[i] = columns->shared[i];
    write_column(writer, "stack_shared", columns->stack_count);
    for (uint32_t i = 0; i < columns->stack_count; i++) {
        size_t count;
        frames_of(writer, columns->stacks[i], &count);
        columns->column[i] = count - columns->shared[i];
    }
    write_column(writer, "stack_fresh", columns->stack_count);
}

static void write_frames(const struct writer *writer, bool offsets)
{
    struct profile_columns *columns = writer->columns;
    const char *field_name = offsets ? "frame_offset_delta" : "frame_module";
    size_t used = 0;
    memset(columns->last_offsets, 0, writer->profile->modules.count * sizeof(*columns->last_offsets));
    for (uint32_t i = 0; i < columns->stack_count; i++) {
        size_t count;
        const profile_frame *frames = frames_of(writer, columns->stacks[i], &count);
        for (size_t depth = columns->shared[i]; depth < count; depth++) {
            uint32_t module = profile_frame_module(frames[depth]);
            int64_t offset = profile_frame_offset(frames[depth]);
            columns->column[used++] = offsets ? (uint64_t)(offset - columns->last_offsets[module])
                                              : columns->module_numbers[module] - 1;
            columns->last_offsets[module] = offset;
            if (used == columns->column_capacity) {
                write_column(writer, field_name, used);
                used = 0;
            }
        }
    }
    write_column(writer, field_name, used);
}

static void write_rows(const struct writer *writer)
{
    static const char *const fields[] = {"row_user_stack_delta", "row_kernel_stack", "row_task", "row_cpu",
                                         "row_samples",          "row_weight"};
    const struct profile *profile = writer->profile;
    struct profile_columns *columns = writer->columns;
    for (size_t field = 0; field < COUNT_OF(fields) - (profile->period != 0); field++) {
        uint64_t previous = 0;
        for (uint32_t i = 0; i < columns->row_count; i++) {
            const struct profile_row *row = row_at(writer, columns->rows[i]);
            const uint64_t values[COUNT_OF(fields)] = {
                columns->stack_numbers[row->user_stack] - previous,
                columns->stack_numbers[row->kernel_stack],
                columns->task_numbers[row->task] - 1,
                row->cpu,
                profile->samples[columns->rows[i]],
                profile->weights[columns->rows[i]],
            };
            columns->column[i] = values[field];
            previous += values[0];
        }
        write_column(writer, fields[field], columns->row_count);
    }
}

static void write_reads(const struct writer *writer, const struct core_plan *plan)
{
    const struct profile *profile = writer->profile;
    struct profile_columns *columns = writer->columns;
    WireBytes names[SAMPLE_READS_MAX];
    uint32_t operands[SAMPLE_READS_MAX];
    for (uint32_t read = 0; read < profile->read_count; read++) {
        names[read] = wire_text(plan->events[plan->sample_metric.operands[read]].name);
        operands[read] = read;
        for (uint32_t i = 0; i < columns->row_count; i++)
            columns->column[i] = profile->reads[columns->rows[i] * profile->read_count + read];
        write_column(writer, "row_reads", columns->row_count);
    }
    WireMetric metric = wire_metric(&plan->sample_metric, operands);
    WireProfile part = WIRE_INIT(PROFILE);
    part.n_read_events = profile->read_count;
    part.read_events = names;
    part.metric = &metric;
    append(writer, &part);
}

static void write_profile(const struct writer *writer, const struct sampling_facts *sampling)
{
    WireProfile part = WIRE_INIT(PROFILE);
    part.event = wire_text(sampling->event);
    part.period = writer->profile->period;
    append(writer, &part);
    write_modules(writer);
    write_tasks(writer);
    write_stacks(writer);
    write_frames(writer, false);
    write_frames(writer, true);
    write_rows(writer);
    if (sampling->reading)
        write_reads(writer, sampling->reading);
}

/* The profile is measured first, to go out as one field. Several would be merged by the rules of protobuf,
 * but protobuf-c loses numbers when it merges. */
void profile_columns_write(struct profile_columns *columns, struct sealer *sealer,
                           const struct profile *profile, const struct sampling_facts *sampling,
                           uint32_t first, uint32_t end)
{
    size_t size = 0;
    struct writer writer = {columns, sealer, profile, &size};
    order(&writer, first, end);
    write_profile(&writer, sampling);
    sealer_open_field(sealer, "profile", size);
    writer.measured = NULL;
    write_profile(&writer, sampling);
}
