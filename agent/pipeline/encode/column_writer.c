#include "agent/pipeline/encode/column_writer.h"

#include "agent/linux/breather.h"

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

void column_writer_append(const struct column_writer *writer, WireProfile *part)
{
    breather_pause();
    if (writer->measured)
        *writer->measured += protobuf_c_message_get_packed_size(&part->base);
    else
        sealer_append(writer->sealer, &part->base);
}

static void write_modules(const struct column_writer *writer)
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
        uint32_t offsets[WIRE_CODE_OFFSETS_MAX];
        module.code_offsets = offsets;
        for (size_t at = 0; at < WIRE_CODE_OFFSETS_MAX && key->code_offsets[at]; at++)
            offsets[module.n_code_offsets++] = key->code_offsets[at] - 1;
        WireProfile part = WIRE_INIT(PROFILE);
        part.n_modules = 1;
        part.modules = (WireModule *[]){&module};
        column_writer_append(writer, &part);
    }
}

static void write_tasks(const struct column_writer *writer)
{
    for (uint32_t i = 0, written = 0; i < writer->profile->tasks.count; i++) {
        if (!writer->columns->task_numbers[i])
            continue;
        writer->columns->task_numbers[i] = ++written;
        const struct profile_task *key = intern_key(&writer->profile->tasks, i);
        WireTask task = WIRE_INIT(TASK);
        task.comm = wire_text(key->comm);
        task.cgroup = wire_text(key->cgroup);
        task.process = wire_text(profile_task_process(key));
        task.pid = key->pid;
        task.state = key->wait;
        WireProfile part = WIRE_INIT(PROFILE);
        part.n_tasks = 1;
        part.tasks = (WireTask *[]){&task};
        column_writer_append(writer, &part);
    }
}

void column_writer_tables(const struct column_writer *writer)
{
    write_modules(writer);
    write_tasks(writer);
}

void column_writer_column(const struct column_writer *writer, const char *field_name, size_t count)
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
        column_writer_append(writer, &part);
}

/* The profile is measured first, to go out as one field. Several would be merged by the rules of protobuf,
 * but protobuf-c loses numbers when it merges. */
void column_writer_run(struct column_writer *writer,
                       void (*write)(const struct column_writer *, const void *), const void *context)
{
    size_t size = 0;
    writer->measured = &size;
    write(writer, context);
    writer->measured = NULL;
    sealer_open_field(writer->sealer, "profile", size);
    write(writer, context);
}
