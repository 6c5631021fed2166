#include "agent/unwind/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

enum {
    HEADER_BYTES = 72,
    FUNCTION_BYTES = 44,
    IS_OUTERMOST = 1,
    SWITCHES_STACK = 2,
    STEPS_MAX = 4096,
};

void go_table_read_header(struct go_table *table, struct table_reader *reader, uint64_t offset,
                          uint64_t text_address)
{
    struct cursor header = table_reader_view(reader, offset, HEADER_BYTES);
    uint32_t magic = cursor_u32(&header);
    cursor_u16(&header);
    uint8_t quantum = cursor_u8(&header);
    uint8_t pointer_bytes = cursor_u8(&header);
    uint64_t count = cursor_u64(&header);
    cursor_u64(&header);                        /* source files */
    uint64_t text = cursor_u64(&header);        /* 0 where the loader fills it in */
    cursor_take(&header, 3 * sizeof(uint64_t)); /* names, units and files */
    uint64_t values = cursor_u64(&header);
    uint64_t functions = cursor_u64(&header);
    if (!header.failed && (magic == MAGIC_1_18 || magic == MAGIC_1_20) && pointer_bytes == 8 &&
        count <= UINT32_MAX)
        *table = (struct go_table){{offset + functions, text ? text : text_address, (uint32_t)count},
                                   offset + values,
                                   quantum,
                                   magic == MAGIC_1_18 ? 37 : 41};
}

/* Each step is a change of the value, in zigzag form, and the length of code that has it. */
static bool find_depth(const struct go_table *table, struct table_reader *reader, uint64_t at, uint64_t pc,
                       struct row_span *span, uint64_t *depth)
{
    *depth = UINT64_MAX;
    for (int step = 0; step < STEPS_MAX && span->end <= pc; step++) {
        struct cursor cursor = table_reader_view(reader, at, 10);
        size_t before = cursor.left;
        uint64_t change = cursor_leb(&cursor, false);
        uint64_t length = cursor_leb(&cursor, false);
        if (cursor.failed || (step && !change))
            return false;
        at += before - cursor.left;
        *depth += change >> 1 ^ -(change & 1);
        *span = (struct row_span){span->end, span->end + length * table->quantum};
    }
    return span->start <= pc && pc < span->end && *depth <= INT32_MAX;
}

/* On ARM64 the return address lies at the bottom of a frame, and the frame pointer just below that. */
static void describe_frame(const struct machine *machine, uint64_t depth, struct unwind_row *row)
{
    machine_frameless_row(machine, depth, row);
    if (!depth)
        return;
    row->flags = ROW_LINKED;
    if (machine->has_link_register) {
        row->followed[FOLLOWED_RETURN] = rule_make(RULE_SAVED, REGISTER_CFA, -depth);
        row->followed[FOLLOWED_FRAME] = (struct rule){RULE_VALUE, REGISTER_CFA, -8};
    } else {
        row->followed[FOLLOWED_FRAME] = (struct rule){RULE_SAVED, REGISTER_CFA, -16};
    }
}

bool go_table_find(const struct go_table *table, struct table_reader *reader, uint32_t pivots[TABLE_PIVOTS],
                   uint64_t pc, struct unwind_row *row, struct row_span *span)
{
    int32_t found;
    if (!table->index.count || table_reader_search(reader, &table->index, pivots, pc, &found) < 0)
        return false;
    struct cursor function = table_reader_view(reader, table->index.offset + (uint32_t)found, FUNCTION_BYTES);
    if (function.left < FUNCTION_BYTES)
        return false;
    uint8_t flags = function.at[table->flags_offset];
    span->start = span->end = table->index.base + cursor_u32(&function);
    cursor_take(&function,
                3 * sizeof(uint32_t)); /* its name, its arguments, and where deferred calls return */
    uint32_t depths = cursor_u32(&function);
    uint64_t depth;
    if ((flags & (SWITCHES_STACK | IS_OUTERMOST)) == SWITCHES_STACK || !depths ||
        !find_depth(table, reader, table->values_offset + depths, pc, span, &depth))
        return false;
    describe_frame(reader->machine, depth, row);
    if (flags & IS_OUTERMOST)
        row->followed[FOLLOWED_RETURN].kind = RULE_UNDEFINED;
    return true;
}
