#include "agent/pipeline/encode/branch_columns.h"

/* The last two are written once for each slot. */
static const char *const fields[] = {
    "branch_is_run",    "branch_task",     "branch_cpu",      "branch_from_module", "branch_from_delta",
    "branch_to_module", "branch_to_delta", "branch_count",    "branch_unjudged",    "branch_mispredicted",
    "branch_untimed",   "branch_cycles",   "branch_counters", "branch_saturated",
};

enum {
    PLAIN_FIELDS = COUNT_OF(fields) - 2
};

/* NULL if it is of another stream. */
static const struct branch_key *key_at(const struct profile *profile, struct profile_slice slice,
                                       uint32_t number)
{
    const struct branch_key *key = intern_key(&profile->branches.keys, number);
    return profile_task_stream(profile, key->task) == slice.stream ? key : NULL;
}

uint32_t branch_columns_count(const struct profile *profile, struct profile_slice slice)
{
    uint32_t count = 0;
    for (uint32_t i = slice.first; i < slice.end; i++)
        count += key_at(profile, slice, i) != NULL;
    return count;
}

static void write_field(const struct column_writer *writer, struct profile_slice slice, size_t field,
                        uint32_t slot)
{
    const struct branch_table *table = &writer->profile->branches;
    struct profile_columns *columns = writer->columns;
    int64_t previous = 0;
    size_t used = 0;
    for (uint32_t i = slice.first; i < slice.end; i++) {
        const struct branch_key *key = key_at(writer->profile, slice, i);
        if (!key)
            continue;
        const struct branch_tally *counts = &table->counts[i];
        struct branch_slot logged = {0};
        if (field >= PLAIN_FIELDS)
            logged = table->slots[i * table->slot_count + slot];
        int64_t from = profile_frame_offset(key->from);
        const uint64_t values[COUNT_OF(fields)] = {
            key->is_run,
            columns->task_numbers[key->task] - 1,
            key->cpu,
            columns->module_numbers[profile_frame_module(key->from)] - 1,
            (uint64_t)(from - previous),
            columns->module_numbers[profile_frame_module(key->to)] - 1,
            (uint64_t)(profile_frame_offset(key->to) - from),
            counts->count,
            key->is_run ? 0 : counts->count - counts->judged,
            counts->mispredicted,
            counts->count - counts->timed,
            counts->cycles,
            logged.sum,
            logged.saturated,
        };
        previous = from;
        columns->column[used++] = values[field];
        if (used == columns->column_capacity) {
            column_writer_column(writer, fields[field], used);
            used = 0;
        }
    }
    column_writer_column(writer, fields[field], used);
}

static void write_branches(const struct column_writer *writer, const void *context)
{
    const struct profile_slice *slice = context;
    const struct sample_stream *stream = &writer->profile->streams[slice->stream];
    uint32_t slots = LESSER(stream->logged.count, writer->profile->branches.slot_count);
    WireBytes names[BRANCH_SLOTS_MAX];
    for (uint32_t slot = 0; slot < slots; slot++)
        names[slot] = wire_text(stream->logged.names[slot]);
    WireProfile part = WIRE_INIT(PROFILE);
    part.event = wire_text(stream->event);
    part.n_branch_events = slots;
    part.branch_events = names;
    column_writer_append(writer, &part);
    column_writer_tables(writer);
    for (size_t field = 0; field < COUNT_OF(fields); field++)
        for (uint32_t slot = 0; slot < (field < PLAIN_FIELDS ? 1 : slots); slot++)
            write_field(writer, *slice, field, slot);
}

void branch_columns_write(struct column_writer *writer, struct profile_slice slice)
{
    const struct profile *profile = writer->profile;
    struct profile_columns *columns = writer->columns;
    memset(columns->module_numbers, 0, profile->modules.count * sizeof(*columns->module_numbers));
    memset(columns->task_numbers, 0, profile->tasks.count * sizeof(*columns->task_numbers));
    for (uint32_t i = slice.first; i < slice.end; i++) {
        const struct branch_key *key = key_at(profile, slice, i);
        if (!key)
            continue;
        columns->task_numbers[key->task] = 1;
        columns->module_numbers[profile_frame_module(key->from)] = 1;
        columns->module_numbers[profile_frame_module(key->to)] = 1;
    }
    column_writer_run(writer, write_branches, &slice);
}
