#include "agent/sources/bpf/bpf_table.h"

enum {
    TEXT_BYTES_MAX = 1024, /* a longer line of source is cut */
    CODE_PART_BYTES = 2048,
    ROOM_BYTES = 2 * CODE_PART_BYTES, /* for the header, the clock and the parts that are added together */
};

struct writer {
    struct sealer *sealer;
    const struct program_details *details;
    int64_t time_ns;
    uint8_t *sent_texts; /* a bit for each offset; NULL if there was no room, and texts are then repeated */
    uint32_t index;
    uint32_t last_offset;
    uint32_t last_instruction;
};

static void begin(struct writer *writer)
{
    WireSymbolChunk chunk = WIRE_INIT(SYMBOL_CHUNK);
    chunk.build_id = wire_bytes(writer->details->table.bytes, writer->details->table.size);
    chunk.source = writer->details->source;
    chunk.index = writer->index++;
    WireBatch part = WIRE_INIT(BATCH);
    part.symbols = &chunk;
    sealer_begin(writer->sealer, BATCH_PROGRAMS, writer->time_ns, writer->time_ns);
    sealer_append(writer->sealer, &part.base);
    writer->last_offset = writer->last_instruction = 0;
}

static void finish(struct writer *writer, uint16_t flags)
{
    const struct build_id *id = &writer->details->table;
    sealer_finish(writer->sealer, 0, flags, batch_table_key(id->bytes, id->size, writer->details->source));
}

/* The compressor holds back at most a block, and that must fit even if it does not compress. */
static void make_room(struct writer *writer)
{
    const struct sealer *sealer = writer->sealer;
    size_t held_back = LESSER(sealer->header.inflated_bytes, 16 * KIB + sizeof(sealer->stage));
    if (sealer->used + held_back + ROOM_BYTES < sealer->capacity && sealer->header.inflated_bytes < 256 * KIB)
        return;
    finish(writer, 0);
    begin(writer);
}

static void append(const struct writer *writer, WireProgramPart *item)
{
    WireBatch part = WIRE_INIT(BATCH);
    part.n_program = 1;
    part.program = &item;
    sealer_append(writer->sealer, &part.base);
}

static void write_functions(struct writer *writer, const char *arch)
{
    const struct program_details *details = writer->details;
    WireProgramIdentity identity = WIRE_INIT(PROGRAM_PART__IDENTITY);
    identity.name = wire_text(details->name);
    identity.tag = wire_bytes(details->info.tag, sizeof(details->info.tag));
    identity.arch = wire_text(arch);
    identity.lines_missing = details->lines_missing;
    WireProgramPart item = WIRE_INIT(PROGRAM_PART);
    item.identity = &identity;
    append(writer, &item);
    item.identity = NULL;
    for (uint32_t i = 0; i < details->function_count; i++) {
        const char *name = program_details_function(details, i);
        WireProgramFunction function = WIRE_INIT(PROGRAM_PART__FUNCTION);
        function.name = wire_bytes(name, strnlen(name, PROGRAM_NAME_BYTES - 1));
        function.jited_bytes = details->sizes[i];
        if (details->functions && i < details->info.nr_func_info)
            function.instruction = details->functions[i].insn_off;
        item.function = &function;
        make_room(writer);
        append(writer, &item);
    }
}

static void write_text(struct writer *writer, uint32_t offset)
{
    const char *content = btf_view_text(&writer->details->btf, offset);
    uint8_t *marks = writer->sent_texts && *content ? &writer->sent_texts[offset / 8] : NULL;
    if (!*content || (marks && *marks >> offset % 8 & 1))
        return;
    if (marks)
        *marks |= (uint8_t)(1 << offset % 8);
    WireProgramText text = WIRE_INIT(PROGRAM_PART__TEXT);
    text.key = offset;
    text.text = wire_bytes(content, strnlen(content, TEXT_BYTES_MAX));
    WireProgramPart item = WIRE_INIT(PROGRAM_PART);
    item.text = &text;
    append(writer, &item);
}

static void write_line(struct writer *writer, const struct bpf_line_info *info, uint32_t offset)
{
    make_room(writer);
    write_text(writer, info->file_name_off);
    write_text(writer, info->line_off);
    WireProgramLine line = WIRE_INIT(PROGRAM_PART__LINE);
    line.offset_delta = (int32_t)(offset - writer->last_offset);
    line.instruction_delta = (int32_t)(info->insn_off - writer->last_instruction);
    line.file = info->file_name_off;
    line.source = info->line_off;
    line.line = BPF_LINE_INFO_LINE_NUM(info->line_col);
    line.column = BPF_LINE_INFO_LINE_COL(info->line_col);
    writer->last_offset = offset;
    writer->last_instruction = info->insn_off;
    WireProgramPart item = WIRE_INIT(PROGRAM_PART);
    item.line = &line;
    append(writer, &item);
}

static void write_code(struct writer *writer, bool jited, struct arena *scratch)
{
    WireBytes code = program_details_code(writer->details, jited, scratch);
    for (size_t done = 0; done < code.len; done += CODE_PART_BYTES) {
        WireProgramPart item = WIRE_INIT(PROGRAM_PART);
        *(jited ? &item.jited : &item.translated) =
            wire_bytes(code.data + done, LESSER(code.len - done, CODE_PART_BYTES));
        make_room(writer);
        append(writer, &item);
    }
}

void bpf_table_seal(struct sealer *sealer, const struct program_details *details, const char *arch,
                    struct arena *scratch, int64_t time_ns)
{
    size_t mark_bytes = details->btf.texts.left / 8 + 1;
    struct writer writer = {sealer, details, time_ns, .sent_texts = arena_take(scratch, mark_bytes)};
    if (writer.sent_texts)
        memset(writer.sent_texts, 0, mark_bytes);
    begin(&writer);
    write_functions(&writer, arch);
    for (uint32_t i = 0; i < details->line_count; i++)
        write_line(&writer, &details->lines[i], details->line_offsets[i]);
    if (details->source == WIRE_SOURCE(BPF_CODE)) {
        write_code(&writer, false, scratch);
        write_code(&writer, true, scratch);
    }
    finish(&writer, BATCH_TABLE_END);
}
