#include "agent/files/rows/go_table.h"

#define MAGIC_1_18 0xfffffff0

enum {
    HEADER_BYTES = 72,
    FUNCTION_BYTES = 44,
    IS_OUTERMOST = 1,
    SWITCHES_STACK = 2,
    STEPS_MAX = 4096,
};

void go_table_read_header(struct go_table *table, struct table_reader *reader,
                          const struct go_location *location)
{
    struct cursor header = table_reader_view(reader, location->offset, HEADER_BYTES);
    uint32_t magic = cursor_u32(&header);
    cursor_u16(&header);
    table->quantum = cursor_u8(&header);
    size_t word_bytes = reader->machine->word_bytes;
    cursor_u8(&header);                   /* which says the same */
    cursor_take(&header, 6 * word_bytes); /* two counts, a start of the code; names, units and files */
    table->values_offset = location->offset + cursor_sized(&header, word_bytes, false);
    table->flags_offset = magic == MAGIC_1_18 ? 37 : 41;
    if (!header.failed)
        table->index = (struct sorted_index){location->functions_offset, location->text_address,
                                             .count = location->function_count};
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
    int pushed = machine->has_link_register ? 0 : machine->word_bytes;
    *row = (struct unwind_row){.cfa = rule_make(RULE_VALUE, machine->sp, depth + pushed)};
    if (pushed)
        row->followed[FOLLOWED_RETURN] = (struct rule){RULE_SAVED, REGISTER_CFA, -pushed};
    if (!depth)
        return;
    if (machine->has_link_register)
        row->followed[FOLLOWED_RETURN] = rule_make(RULE_SAVED, REGISTER_CFA, -depth);
    if (machine->word_bytes == 4) /* there Go keeps no frame pointer */
        return;
    row->flags = ROW_LINKED;
    if (machine->has_link_register) {
        row->followed[FOLLOWED_FRAME] = (struct rule){RULE_VALUE, REGISTER_CFA, -8};
    } else {
        row->followed[FOLLOWED_FRAME] = (struct rule){RULE_SAVED, REGISTER_CFA, -16};
    }
}

bool go_table_find(struct go_table *table, struct table_reader *reader, uint64_t pc, struct unwind_row *row,
                   struct row_span *span)
{
    struct found_pair found;
    if (!table->index.count || table_reader_search(reader, &table->index, table->pivots, pc, &found) < 0)
        return false;
    struct cursor function =
        table_reader_view(reader, table->index.offset + (uint32_t)found.value, FUNCTION_BYTES);
    if (function.left < FUNCTION_BYTES)
        return false;
    uint8_t flags = function.at[table->flags_offset];
    span->start = span->end = table->index.base + cursor_u32(&function);
    cursor_take(&function,
                3 * sizeof(uint32_t)); /* its name, its arguments, and where deferred calls return */
    uint32_t depths = cursor_u32(&function);
    uint64_t depth;
    if (!depths || !find_depth(table, reader, table->values_offset + depths, pc, span, &depth))
        return false;
    describe_frame(reader->machine, depth, row);
    if (flags & IS_OUTERMOST)
        row->followed[FOLLOWED_RETURN].kind = RULE_UNDEFINED;
    else if (flags & SWITCHES_STACK && reader->machine->word_bytes == 4)
        *row = (struct unwind_row){.kind = ROW_NO_TABLE};
    else if (flags & SWITCHES_STACK)
        *row = (struct unwind_row){.kind = ROW_SWITCHED, .flags = depth ? 0 : ROW_SKIPS_CALLER};
    return true;
}
