/* Usage: oracle FILE [list]
 * Hides a file's unwind tables, and compares the row that the agent works out at every instruction, and after
 * every call, with the one that libdw reads from them. It also checks each instruction's length against
 * capstone. It prints the counts as JSON; with `list`, first each address that did not agree. */
#include <capstone/capstone.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

struct oracle {
    const struct machine *machine;
    struct file_tables tables;
    struct row_workspace workspace;
    Dwarf_CFI *reference;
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
    *offset = count == 2 ? (int64_t)operations[1].number : 0;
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
    return row->cfa.offset == (int64_t)cfa->number2 ? EQUAL : wrong;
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

static void sweep(struct oracle *oracle, csh capstone, const GElf_Shdr *section, const uint8_t *bytes)
{
    const struct elf_segment *segment = segments_find(&oracle->tables.segments, section->sh_addr, true);
    struct instruction instruction;
    for (uint64_t at = 0; at < section->sh_size; at += instruction.size) {
        uint64_t address = section->sh_addr + at;
        struct cursor code = cursor_over(bytes + at, section->sh_size - at);
        oracle->machine->decode(code, address, &instruction);
        check_length(oracle, capstone, code, address, instruction.size);
        if (instruction.flow == FLOW_STOP &&
            !bytes[at]) /* an odd number of zeros may lie before a function */
            instruction.size = oracle->machine->instruction_alignment;
        if (instruction.flow != FLOW_PADDING && instruction.flow != FLOW_STOP)
            compare(oracle, segment, address, false);
        if (instruction.flow == FLOW_CALL)
            compare(oracle, segment, address + instruction.size - 1, true);
    }
}

static void report(const struct oracle *oracle)
{
    printf("{\"lengths\": %" PRIu64 ", \"wrong_lengths\": %" PRIu64, oracle->lengths, oracle->wrong_lengths);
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
    if (!gelf_getehdr(elf, &header) || !(oracle.reference = dwarf_getcfi_elf(elf))) {
        fputs("usage: oracle FILE [list], where FILE has .eh_frame\n", stderr);
        return EXIT_USAGE;
    }
    bool is_arm = header.e_machine == EM_AARCH64;
    csh capstone;
    cs_open(is_arm ? CS_ARCH_ARM64 : CS_ARCH_X86, is_arm ? CS_MODE_ARM : CS_MODE_64, &capstone);
    oracle.lists = argc > 2;
    oracle.machine = oracle.workspace.reader.machine = is_arm ? &machine_aarch64 : &machine_x86_64;
    table_reader_start(&oracle.workspace.reader, fd);
    file_tables_locate(&oracle.tables, &oracle.workspace.reader);
    oracle.tables.eh_frame = oracle.tables.debug_frame = (struct eh_frame){0};

    GElf_Shdr section;
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &section);)
        if (section.sh_flags & SHF_EXECINSTR && section.sh_type == SHT_PROGBITS)
            sweep(&oracle, capstone, &section, elf_getdata(next, NULL)->d_buf);
    report(&oracle);
    return 0;
}
