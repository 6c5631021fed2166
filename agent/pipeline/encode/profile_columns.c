#include "agent/pipeline/encode/profile_columns.h"

#include "agent/linux/breather.h"

static const profile_frame *frames_of(const struct column_writer *writer, uint16_t stack, size_t *count)
{
    *count = intern_size(&writer->profile->stacks, stack) / sizeof(profile_frame);
    return intern_key(&writer->profile->stacks, stack);
}

/* How many frames two stacks share from the root; *before says whether the first sorts before the second. */
static inline size_t compare_stacks(const struct column_writer *writer, uint16_t a, uint16_t b, bool *before)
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

static const struct profile_row *row_at(const struct column_writer *writer, uint16_t row)
{
    return intern_key(&writer->profile->rows, row);
}

/* NULL if it is of another stream, or of another part of the interval. */
static const struct profile_row *row_in(const struct profile *profile, struct profile_slice slice,
                                        uint32_t row)
{
    const struct profile_row *key = intern_key(&profile->rows, row);
    return profile->samples[row] && profile_task_stream(profile, key->task) == slice.stream ? key : NULL;
}

/* A merge sort, with the column as its spare room. musl's qsort takes several times as long. */
static void sort_stacks(const struct column_writer *writer)
{
    size_t count = writer->columns->stack_count;
    uint16_t *from = writer->columns->stacks;
    uint16_t *to = (uint16_t *)writer->columns->column;
    for (size_t width = 1; width < count; width *= 2) {
        breather_pause();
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
static void sort_rows(const struct column_writer *writer, struct profile_slice slice)
{
    struct profile_columns *columns = writer->columns;
    uint16_t *places = memset(columns->column, 0, (columns->stack_count + 2) * sizeof(*places));
    const struct profile_row *row;
    for (uint32_t i = slice.first; i < slice.end; i++)
        if ((row = row_in(writer->profile, slice, i)))
            places[columns->stack_numbers[row->user_stack] + 1]++;
    for (uint32_t stack = 0; stack < columns->stack_count; stack++)
        places[stack + 1] += places[stack];
    for (uint32_t i = slice.first; i < slice.end; i++)
        if ((row = row_in(writer->profile, slice, i)))
            columns->rows[places[columns->stack_numbers[row->user_stack]]++] = (uint16_t)i;
}

static void order_stacks(const struct column_writer *writer)
{
    struct profile_columns *columns = writer->columns;
    columns->stack_count = 0;
    for (uint32_t stack = 0; stack < writer->profile->stacks.count; stack++)
        if (columns->stack_numbers[stack + 1])
            columns->stacks[columns->stack_count++] = (uint16_t)stack;
    sort_stacks(writer);
    breather_pause();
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
static void order(const struct column_writer *writer, struct profile_slice slice)
{
    struct profile_columns *columns = writer->columns;
    memset(columns->stack_numbers, 0, (writer->profile->stacks.count + 1) * sizeof(*columns->stack_numbers));
    memset(columns->task_numbers, 0, writer->profile->tasks.count * sizeof(*columns->task_numbers));
    columns->row_count = 0;
    for (uint32_t i = slice.first; i < slice.end; i++) {
        const struct profile_row *row = row_in(writer->profile, slice, i);
        if (!row)
            continue;
        columns->row_count++;
        columns->stack_numbers[row->user_stack] = columns->stack_numbers[row->kernel_stack] = 1;
        columns->task_numbers[row->task] = 1;
    }
    order_stacks(writer);
    breather_pause();
    for (size_t i = 0; !slice.stream && !slice.first && i < writer->profile->kept_module_count; i++)
        columns->module_numbers[writer->profile->kept_modules[i]] = 1;
    sort_rows(writer, slice);
}

static void write_stacks(const struct column_writer *writer)
{
    struct profile_columns *columns = writer->columns;
    for (uint32_t i = 0; i < columns->stack_count; i++)
        columns->column[i] = columns->shared[i];
    column_writer_column(writer, "stack_shared", columns->stack_count);
    for (uint32_t i = 0; i < columns->stack_count; i++) {
        size_t count;
        frames_of(writer, columns->stacks[i], &count);
        columns->column[i] = count - columns->shared[i];
    }
    column_writer_column(writer, "stack_fresh", columns->stack_count);
}

static void write_frames(const struct column_writer *writer, bool offsets)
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
                column_writer_column(writer, field_name, used);
                used = 0;
            }
        }
    }
    column_writer_column(writer, field_name, used);
}

static void write_rows(const struct column_writer *writer)
{
    const struct profile *profile = writer->profile;
    const struct profile_columns *columns = writer->columns;
    const uint16_t *rows = columns->rows;
    uint64_t *column = columns->column;
    uint32_t count = columns->row_count;
    for (uint32_t i = 0, previous = 0; i < count; previous += (uint32_t)column[i++])
        column[i] = columns->stack_numbers[row_at(writer, rows[i])->user_stack] - previous;
    column_writer_column(writer, "row_user_stack_delta", count);
    for (uint32_t i = 0; i < count; i++)
        column[i] = columns->stack_numbers[row_at(writer, rows[i])->kernel_stack];
    column_writer_column(writer, "row_kernel_stack", count);
    for (uint32_t i = 0; i < count; i++)
        column[i] = columns->task_numbers[row_at(writer, rows[i])->task] - 1;
    column_writer_column(writer, "row_task", count);
    for (uint32_t i = 0; i < count; i++)
        column[i] = row_at(writer, rows[i])->cpu;
    column_writer_column(writer, "row_cpu", count);
    for (uint32_t i = 0; i < count; i++)
        column[i] = profile->samples[rows[i]];
    column_writer_column(writer, "row_samples", count);
    for (uint32_t i = 0; i < count && !profile->period; i++)
        column[i] = profile->weights[rows[i]];
    column_writer_column(writer, "row_weight", profile->period ? 0 : count);
}

static void write_reads(const struct column_writer *writer, const struct sample_reads *reads)
{
    const struct profile *profile = writer->profile;
    struct profile_columns *columns = writer->columns;
    for (uint32_t read = 0; read < profile->read_count; read++) {
        for (uint32_t i = 0; i < columns->row_count; i++)
            columns->column[i] = profile->reads[columns->rows[i] * profile->read_count + read];
        column_writer_column(writer, "row_reads", columns->row_count);
    }
    WireProfile part = WIRE_INIT(PROFILE);
    part.n_read_events = profile->read_count;
    part.read_events = (WireBytes *)reads->names;
    part.metric = (WireMetric *)&reads->metric;
    column_writer_append(writer, &part);
}

struct heading {
    const struct sample_stream *stream;
    uint64_t uncovered_ns;
    uint64_t lost_ns;
};

static void write_profile(const struct column_writer *writer, const void *context)
{
    const struct heading *heading = context;
    const struct sample_stream *stream = heading->stream;
    WireProfile part = WIRE_INIT(PROFILE);
    part.event = wire_text(stream->event);
    part.period = writer->profile->period;
    part.uncovered_ns = heading->uncovered_ns;
    part.lost_ns = heading->lost_ns;
    column_writer_append(writer, &part);
    column_writer_tables(writer);
    write_stacks(writer);
    write_frames(writer, false);
    write_frames(writer, true);
    write_rows(writer);
    if (stream->reads)
        write_reads(writer, stream->reads);
}

uint32_t profile_columns_samples(const struct profile *profile, struct profile_slice slice)
{
    uint32_t samples = 0;
    for (uint32_t row = slice.first; row < slice.end; row++)
        samples += row_in(profile, slice, row) ? profile->samples[row] : 0;
    return samples;
}

/* A slice has the share of the time that it has of its stream's weight. */
static uint64_t uncovered_ns(const struct profile *profile, struct profile_slice slice, int64_t span_ns)
{
    if (!slice.first && slice.end >= profile->rows.count)
        return 0;
    double all = 0;
    double others = 0;
    for (uint32_t row = 0; row < profile->rows.count; row++) {
        double weight = row_in(profile, slice, row) ? (double)profile->weights[row] : 0;
        all += weight;
        others += row < slice.first || row >= slice.end ? weight : 0;
    }
    return others > 0 ? (uint64_t)((double)span_ns * others / all) : 0;
}

void profile_columns_write(struct column_writer *writer, struct profile_slice slice, int64_t span_ns)
{
    const struct sample_stream *stream = &writer->profile->streams[slice.stream];
    const struct heading heading = {stream,
                                    stream->continuous ? uncovered_ns(writer->profile, slice, span_ns) : 0,
                                    slice.first ? 0 : stream->lost_ns};
    order(writer, slice);
    column_writer_run(writer, write_profile, &heading);
}
