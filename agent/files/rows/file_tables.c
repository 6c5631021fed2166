#include "agent/files/rows/file_tables.h"

static void locate_by_header(struct file_tables *tables, struct table_reader *reader,
                             const Elf64_Phdr *header)
{
    struct eh_frame *table = &tables->eh_frame;
    uint64_t address = eh_frame_read_header(table, reader, header->p_offset, header->p_vaddr);
    const struct elf_segment *segment = address ? segments_find(&tables->segments, address, false) : NULL;
    if (!segment) {
        table->index.count = 0;
        return;
    }
    table->offset = segment_offset(segment, address);
    table->size = segment->file.size - (address - segment->address);
    table->address = address;
}

/* Of the data, only the first segments are of use: they have the tables. */
static void take_segments(struct segments *segments, const struct elf_file *file)
{
    for (size_t i = 0; i < file->code_count && segments->count < COUNT_OF(segments->at) - 2; i++)
        segments->at[segments->count++] = file->code[i];
    segments->code_count = segments->count;
    for (size_t i = 0; i < file->data_count && segments->count < COUNT_OF(segments->at); i++)
        segments->at[segments->count++] = file->data[i];
}

static void read_segments(struct file_tables *tables, struct table_reader *reader,
                          const struct elf_file *file)
{
    struct file_window window = {0};
    size_t header_bytes = file->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    take_segments(&tables->segments, file);
    for (size_t i = 0; i < file->program_headers.size / header_bytes; i++) {
        Elf64_Phdr header = elf_file_segment(file, reader->fd, &window, i);
        if (header.p_type == PT_GNU_EH_FRAME && !tables->eh_frame.size)
            locate_by_header(tables, reader, &header);
        if (header.p_type == PT_ARM_EXIDX && file->machine == EM_ARM)
            tables->exidx =
                (struct sorted_index){header.p_offset, header.p_vaddr, (uint32_t)(header.p_filesz / 8), true};
    }
    if (tables->exidx.count)
        tables->eh_frame = (struct eh_frame){0};
}

static void take_section(struct eh_frame *table, struct elf_segment section)
{
    table->offset = section.file.offset;
    table->size = section.file.size;
    table->address = section.address;
}

static struct row_span span_of_code(const struct segments *segments)
{
    struct row_span code = {UINT64_MAX, 0};
    for (size_t i = 0; i < segments->code_count; i++) {
        code.start = LESSER(code.start, segments->at[i].address);
        code.end = GREATER(code.end, segments->at[i].address + segments->at[i].file.size);
    }
    return code;
}

void file_tables_locate(struct file_tables *tables, struct table_reader *reader)
{
    struct elf_file file;
    if (!elf_file_read_headers(&file, reader->fd) || file.machine != reader->machine->elf_machine ||
        elf_file_word_bytes(&file) != reader->machine->word_bytes)
        return;
    tables->enters_thumb = file.machine == EM_ARM && file.entry & 1;
    tables->entry = file.entry - tables->enters_thumb;
    read_segments(tables, reader, &file);
    struct go_location go;
    bool is_go = go_table_locate_in(&go, &file, reader->fd);
    if (is_go)
        go_table_read_header(&tables->go, reader, &go);

    struct row_span code = span_of_code(&tables->segments);
    if (code.start >= code.end)
        return;
    if (!tables->eh_frame.index.count && !tables->exidx.count) {
        take_section(&tables->eh_frame, file.eh_frame);
        eh_frame_survey(&tables->eh_frame, reader, code);
    }
    if (!is_go) { /* whose own table says the same */
        tables->debug_frame.is_for_debuggers = true;
        take_section(&tables->debug_frame, file.debug_frame);
        eh_frame_survey(&tables->debug_frame, reader, code);
    }
}
