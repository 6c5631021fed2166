#include "agent/unwind/file_tables.h"

#include <gelf.h>

#include "agent/unwind/arm_prologue.h"

static void locate_by_header(struct eh_frame *table, struct table_reader *reader, Elf *elf,
                             const GElf_Phdr *header)
{
    uint64_t address = eh_frame_read_header(table, reader, header->p_offset, header->p_vaddr);
    GElf_Phdr load;
    for (int i = 0; address && gelf_getphdr(elf, i, &load); i++) {
        uint64_t skipped = address - load.p_vaddr;
        if (load.p_type != PT_LOAD || skipped >= load.p_filesz)
            continue;
        table->offset = load.p_offset + skipped;
        table->size = load.p_filesz - skipped;
        table->address = address;
    }
    table->index.count = table->size ? table->index.count : 0;
}

static void read_segments(struct file_tables *tables, struct table_reader *reader, Elf *elf)
{
    GElf_Phdr header;
    bool indexed = false;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && header.p_flags & PF_X && tables->code_count < COUNT_OF(tables->code))
            tables->code[tables->code_count++] =
                (struct elf_segment){{header.p_offset, header.p_filesz}, header.p_vaddr};
        if (header.p_type == PT_GNU_EH_FRAME && !indexed) {
            locate_by_header(&tables->eh_frame, reader, elf, &header);
            indexed = true;
        }
    }
}

static bool is_named(struct cursor name, const char *wanted)
{
    return strcmp(cursor_string(&name), wanted) == 0;
}

static void read_sections(struct file_tables *tables, struct table_reader *reader, Elf *elf,
                          size_t names_index)
{
    GElf_Shdr names;
    GElf_Shdr header;
    uint64_t text_address = 0;
    if (!gelf_getshdr(elf_getscn(elf, names_index), &names))
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (!(header.sh_flags & SHF_ALLOC) || header.sh_type == SHT_NOBITS)
            continue;
        struct cursor name = table_reader_view(reader, names.sh_offset + header.sh_name, 24);
        if (is_named(name, ".text")) {
            text_address = header.sh_addr;
        } else if (is_named(name, ".gopclntab") || is_named(name, ".data.rel.ro.gopclntab")) {
            go_table_read_header(&tables->go, reader, header.sh_offset, text_address);
        } else if (is_named(name, ".eh_frame") && !tables->eh_frame.index.count) {
            tables->eh_frame.offset = header.sh_offset;
            tables->eh_frame.size = header.sh_size;
            tables->eh_frame.address = header.sh_addr;
        }
    }
}

void file_tables_locate(struct file_tables *tables, struct table_reader *reader)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(reader->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_ident[EI_DATA] == ELFDATA2LSB &&
        header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == reader->machine->elf_machine) {
        read_segments(tables, reader, elf);
        read_sections(tables, reader, elf, header.e_shstrndx);
    }
    elf_end(elf);
    if (!tables->code_count || tables->eh_frame.index.count)
        return;
    const struct elf_segment *last = &tables->code[tables->code_count - 1];
    eh_frame_survey(&tables->eh_frame, reader,
                    (struct row_span){tables->code[0].address, last->address + last->file.size});
}

static void recognise(struct table_reader *reader, uint32_t offset, bool interrupted, struct unwind_row *row)
{
    uint8_t code[2 * IDIOM_BYTES] = {0};
    struct cursor view =
        table_reader_view(reader, (uint64_t)offset + !interrupted - IDIOM_BYTES, sizeof(code));
    memcpy(code, view.at, view.left);
    machine_recognise(reader->machine, code, interrupted, row);
}

/* Before version 15, clang describes no epilogue on ARM64, so the row of a function's body runs to its end.
 * Its first row runs to the end of the prologue. */
static bool is_coarse(const struct machine *machine, const struct unwind_row *row, struct row_span span,
                      struct row_span function)
{
    return machine->has_link_register && row->followed[FOLLOWED_RETURN].kind != RULE_UNDEFINED &&
           (row->cfa.offset ? span.end == function.end
                            : span.start == function.start && span.end != function.end);
}

static void refine(struct table_reader *reader, uint32_t offset, uint64_t pc, struct row_span span,
                   struct unwind_row *row)
{
    size_t size = LESSER(pc - span.start, ARM_PROLOGUE_BYTES_MAX);
    if (row->kind == ROW_RULES && row->cfa.base == reader->machine->sp && !row->cfa.offset &&
        span.end - pc <= ARM_PROLOGUE_BYTES_MAX)
        arm_prologue_apply(table_reader_view(reader, offset - size, size), row);
}

struct unwind_row file_tables_row(struct file_tables *tables, struct table_reader *reader, uint32_t offset,
                                  bool interrupted)
{
    const struct elf_segment *segment = tables->code;
    while (segment < tables->code + tables->code_count && offset - segment->file.offset >= segment->file.size)
        segment++;
    struct unwind_row row = {.kind = ROW_NO_TABLE};
    struct row_span span = {0};
    struct row_span function = {0};
    uint64_t pc = 0;
    uint8_t holds_for = 0;
    if (segment < tables->code + tables->code_count) {
        pc = segment->address + (offset - segment->file.offset);
        if (!go_table_find(&tables->go, reader, tables->go_pivots, pc, &row, &span))
            eh_frame_find(&tables->eh_frame, reader, pc, &row, &span, &function);
        if (row.kind == ROW_RULES && !(row.flags & ROW_INTERRUPTS))
            holds_for =
                ROW_FOR_CALL | (is_coarse(reader->machine, &row, span, function) ? 0 : ROW_FOR_INTERRUPTED);
    }
    uint8_t wanted = interrupted ? ROW_FOR_INTERRUPTED : ROW_FOR_CALL;
    if (!(holds_for & wanted)) {
        if (holds_for)
            refine(reader, offset, pc, span, &row);
        if (tables->code_count)
            recognise(reader, offset, interrupted, &row);
        span = (struct row_span){pc, pc + 1};
        holds_for = wanted;
    }
    row.flags |= holds_for;
    row.start = offset - (uint32_t)LESSER(pc - span.start, offset);
    row.size = offset - row.start + (uint32_t)LESSER(span.end - pc, UINT32_MAX - offset);
    return row;
}
