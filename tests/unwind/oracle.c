/* Usage: [WITH_EXIDX=1] oracle FILE [list]
 * Hides a file's unwind tables, and compares the row that the agent works out at every instruction, and after
 * every call, with the one that libdw reads from them. It also checks each instruction's length against
 * capstone. It prints the counts as JSON; with `list`, first each address that did not agree. WITH_EXIDX
 * leaves Arm's own table in sight, which libdw does not read, so that it is judged too. */
#include <capstone/capstone.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/files/rows/instruction_set.h"
#include "agent/files/rows/row_sources.h"

enum verdict {
    EQUAL,
    OTHER_BASE, /* one finds the frame from the stack pointer and one from another register: both may be right
                 */
    NO_ROW,
    WRONG_GUESS, /* the walk believes a guess only if it leads on to the thread's first function */
    WRONG,
    VERDICTS,
};

static const char *const verdict_names[VERDICTS] = {"equal", "other_base", "no_row", "wrong_guess", "wrong"};

/* A mapping symbol: from there on the section has Arm code, Thumb code or data. */
struct mark {
    uint64_t address;
    char kind;
};

struct oracle {
    const struct machine *machine;
    csh capstone;
    struct file_tables tables;
    struct row_workspace workspace;
    Dwarf_CFI *reference;
    struct mark *marks; /* on 32-bit Arm, in order */
    size_t mark_count;
    uint64_t wrong_sets;
    bool lists;
    struct unwind_row last; /* it is used for as long as it says that it holds, as the row cache would */
    uint64_t verdicts[2][VERDICTS];
    uint64_t lengths;
    uint64_t wrong_lengths;
};

/* Where the table has a register saved, if that is at an offset from the CFA. */
static bool saved_offset(Dwarf_Frame *frame, int number, int64_t *offset)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count) || !count || count > 2 ||
        operations[0].atom != DW_OP_call_frame_cfa || operations[count - 1].atom == DW_OP_stack_value)
        return false;
    *offset = count == 2 ? (int32_t)operations[1].number : 0;
    return true;
}

/* A register that has just been saved or restored is in both places, so only two slots can disagree. */
static bool slots_agree(const struct oracle *oracle, Dwarf_Frame *frame, const struct unwind_row *row,
                        bool at_call)
{
    for (size_t i = FOLLOWED_RETURN; i <= FOLLOWED_FRAME; i++) {
        int64_t offset;
        struct rule rule = row->followed[i];
        if (!saved_offset(frame, oracle->machine->followed[i], &offset))
            continue;
        if (rule.kind == RULE_SAVED && rule.base == REGISTER_CFA && rule.offset != offset)
            return false;
        if (at_call && rule.kind != RULE_SAVED)
            return false;
    }
    return true;
}

static enum verdict judge(const struct oracle *oracle, Dwarf_Frame *frame, const Dwarf_Op *cfa,
                          const struct unwind_row *row, bool at_call)
{
    enum verdict wrong = row->basis == BASIS_GUESS ? WRONG_GUESS : WRONG;
    if (row->kind != ROW_RULES)
        return NO_ROW;
    if (row->followed[FOLLOWED_RETURN].kind == RULE_UNDEFINED || !slots_agree(oracle, frame, row, at_call))
        return wrong;
    if (row->cfa.kind != RULE_VALUE || row->cfa.base != cfa->number)
        return OTHER_BASE;
    return row->cfa.offset == (int32_t)cfa->number2 ? EQUAL : wrong;
}

static bool is_outermost(Dwarf_Frame *frame)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    bool is_signal;
    int back = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    return is_signal ||
           (!dwarf_frame_register(frame, back, room, &operations, &count) && !count && operations);
}

static void compare(struct oracle *oracle, const struct elf_segment *segment, uint64_t address, bool at_call)
{
    Dwarf_Frame *frame;
    Dwarf_Op *cfa;
    size_t count;
    if (dwarf_cfi_addrframe(oracle->reference, address, &frame))
        return;
    if (!dwarf_frame_cfa(frame, &cfa, &count) && count == 1 && cfa->atom == DW_OP_bregx &&
        !is_outermost(frame)) {
        uint32_t offset = (uint32_t)segment_offset(segment, address);
        struct unwind_row row = oracle->last;
        oracle->workspace.reader.machine =
            at_call ? oracle->machine : machine_of_elf(oracle->machine->elf_machine);
        if (at_call || offset - row.start >= row.size)
            row = row_sources_find(&oracle->tables, &oracle->workspace, offset,
                                   at_call ? ROW_FOR_SUSPECT : ROW_FOR_INTERRUPTED);
        if (!at_call)
            oracle->last = row;
        enum verdict verdict = judge(oracle, frame, cfa, &row, at_call);
        oracle->verdicts[at_call][verdict]++;
        if (oracle->lists && verdict != EQUAL)
            printf("%" PRIx64 " %s %s: r%u%+d by basis %u, where the table has r%u%+d\n", address,
                   at_call ? "call" : "instruction", verdict_names[verdict], row.cfa.base, row.cfa.offset,
                   row.basis, (unsigned)cfa->number, (int)cfa->number2);
    }
    free(frame);
}

static void check_length(struct oracle *oracle, csh capstone, struct cursor code, uint64_t address,
                         size_t size)
{
    static const uint8_t fwait = 0x9b; /* which capstone may join to the next */
    cs_insn *decoded;
    if (*code.at == fwait || !cs_disasm(capstone, code.at, code.left, address, 1, &decoded))
        return;
    oracle->lengths++;
    oracle->wrong_lengths += decoded->size != size;
    if (oracle->lists && decoded->size != size)
        printf("%" PRIx64 " length %zu of %s, where capstone has %u\n", address, size, decoded->mnemonic,
               decoded->size);
    cs_free(decoded, 1);
}

static int by_address(const void *left, const void *right)
{
    return ORDER(((const struct mark *)left)->address, ((const struct mark *)right)->address);
}

static void read_marks(struct oracle *oracle, Elf *elf, Elf_Scn *table, const GElf_Shdr *header)
{
    GElf_Sym symbol;
    oracle->marks = calloc(header->sh_size / header->sh_entsize, sizeof(*oracle->marks));
    for (int i = 0; oracle->marks && gelf_getsym(elf_getdata(table, NULL), i, &symbol); i++) {
        const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);
        if (name[0] == '$' && segments_find(&oracle->tables.segments, symbol.st_value, true))
            oracle->marks[oracle->mark_count++] = (struct mark){symbol.st_value, name[1]};
    }
    if (oracle->marks)
        qsort(oracle->marks, oracle->mark_count, sizeof(*oracle->marks), by_address);
}

/* False for data. */
static bool follow_marks(struct oracle *oracle, uint64_t address)
{
    for (; oracle->mark_count > 1 && oracle->marks[1].address <= address; oracle->mark_count--)
        oracle->marks++;
    if (!oracle->mark_count || oracle->marks->kind == 'd')
        return !oracle->mark_count;
    bool is_thumb = oracle->marks->kind == 't';
    oracle->machine = is_thumb ? &machine_thumb : &machine_arm;
    cs_option(oracle->capstone, CS_OPT_MODE, is_thumb ? CS_MODE_THUMB : CS_MODE_ARM);
    oracle->workspace.reader.machine = &machine_arm;
    struct code_reader code = {&oracle->workspace.reader, &oracle->tables.segments, 1000};
    bool is_wrong = instruction_set_is_thumb(&code, address, oracle->tables.enters_thumb) != is_thumb;
    oracle->wrong_sets += is_wrong;
    if (is_wrong && oracle->lists)
        printf("%" PRIx64 " is not told to be %s\n", address, oracle->machine->name);
    return true;
}

/* A table does not follow conditions, so it is no reference once one has moved the stack pointer. */
static void sweep(struct oracle *oracle, const GElf_Shdr *section, const uint8_t *bytes)
{
    const struct elf_segment *segment = segments_find(&oracle->tables.segments, section->sh_addr, true);
    struct instruction instruction;
    uint64_t undecided_end = 0;
    for (uint64_t at = 0; at < section->sh_size; at += instruction.size) {
        uint64_t address = section->sh_addr + at;
        struct cursor code = cursor_over(bytes + at, section->sh_size - at);
        instruction.size = 2;
        if (!follow_marks(oracle, address))
            continue;
        oracle->machine->decode(code, address, &instruction);
        if (instruction.size != 8 || !oracle->machine->thumb) /* which is two */
            check_length(oracle, oracle->capstone, code, address, instruction.size);
        if (instruction.flow == FLOW_STOP && !bytes[at] &&
            !oracle->machine->thumb) /* an odd number of zeros may lie before a function */
            instruction.size = oracle->machine->instruction_alignment;
        if (instruction.flow != FLOW_PADDING && instruction.flow != FLOW_STOP && address >= undecided_end)
            compare(oracle, segment, address, false);
        if (instruction.flow == FLOW_CALL || instruction.reads_own_address)
            compare(oracle, segment, address + instruction.size - 1, true);
        undecided_end = GREATER(undecided_end, address + instruction.optional_bytes);
    }
}

static void report(const struct oracle *oracle)
{
    printf("{\"lengths\": %" PRIu64 ", \"wrong_lengths\": %" PRIu64, oracle->lengths, oracle->wrong_lengths);
    printf(", \"wrong_sets\": %" PRIu64, oracle->wrong_sets);
    for (size_t at_call = 0; at_call < 2; at_call++) {
        printf(", \"%s\": {", at_call ? "calls" : "instructions");
        for (size_t i = 0; i < VERDICTS; i++)
            printf("%s\"%s\": %" PRIu64, i ? ", " : "", verdict_names[i], oracle->verdicts[at_call][i]);
        printf("}");
    }
    puts("}");
}

int main(int argc, char **argv)
{
    static struct oracle oracle;
    int fd = argc > 1 ? open(argv[1], O_RDONLY) : -1;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && (oracle.machine = machine_of_elf(header.e_machine)))
        oracle.reference = oracle.machine->thumb ? dwarf_getcfi(dwarf_begin_elf(elf, DWARF_C_READ, NULL))
                                                 : dwarf_getcfi_elf(elf);
    if (!oracle.machine || !oracle.reference) {
        fputs("usage: oracle FILE [list], where FILE has .eh_frame, or on 32-bit Arm .debug_frame and "
              ".symtab\n",
              stderr);
        return EXIT_USAGE;
    }
    if (oracle.machine->has_link_register)
        cs_open(oracle.machine->thumb ? CS_ARCH_ARM : CS_ARCH_ARM64, CS_MODE_ARM, &oracle.capstone);
    else
        cs_open(CS_ARCH_X86, oracle.machine->word_bytes == 4 ? CS_MODE_32 : CS_MODE_64, &oracle.capstone);
    oracle.lists = argc > 2;
    oracle.workspace.reader.machine = oracle.machine;
    table_reader_start(&oracle.workspace.reader, fd);
    file_tables_locate(&oracle.tables, &oracle.workspace.reader);
    oracle.tables.eh_frame = oracle.tables.debug_frame = (struct eh_frame){0};
    if (!getenv("WITH_EXIDX"))
        oracle.tables.exidx.count = 0;

    GElf_Shdr section;
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &section);)
        if (section.sh_type == SHT_SYMTAB && oracle.machine->thumb)
            read_marks(&oracle, elf, next, &section);
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &section);)
        if (section.sh_flags & SHF_EXECINSTR && section.sh_type == SHT_PROGBITS)
            sweep(&oracle, &section, elf_getdata(next, NULL)->d_buf);
    report(&oracle);
    return 0;
}
