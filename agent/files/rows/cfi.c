#include "agent/files/rows/cfi.h"

#include "agent/files/rows/expression.h"

enum cfa_instruction {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER = 0x0a,
    CFA_RECALL = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_DEFINE_SIGNED = 0x12,
    CFA_DEFINE_OFFSET_SIGNED = 0x13,
    CFA_VALUE_OFFSET = 0x14,
    CFA_VALUE_OFFSET_SIGNED = 0x15,
    CFA_VALUE_EXPRESSION = 0x16,
    CFA_NEGATE_SIGNING = 0x2d,
    CFA_ARGUMENTS_SIZE = 0x2e,
    /* These have an operand in their low six bits. */
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

enum {
    CFA_BYTES_MAX = 96, /* of one instruction */
    REMEMBERED_MAX = 8,
};

struct run {
    const struct machine *machine;
    const struct cfi_common *common;
    uint64_t pc;
    struct cursor code;
    struct unwind_row *row;
    bool uses_pc;
    size_t depth;
    struct unwind_row remembered[REMEMBERED_MAX];
};

/* FOLLOWED for a register that is not. */
static size_t slot_of(const struct run *run, uint64_t number)
{
    size_t slot = number == run->common->return_register ? FOLLOWED_RETURN : FOLLOWED_FRAME;
    while (slot != FOLLOWED_RETURN && slot < FOLLOWED && run->machine->followed[slot] != number)
        slot++;
    return slot;
}

static uint64_t read_register(struct run *run)
{
    uint64_t number = cursor_leb(&run->code, false);
    return LESSER(number, REGISTER_NONE);
}

static uint64_t read_factored(struct run *run, bool is_signed)
{
    return cursor_leb(&run->code, is_signed) * run->common->data_factor;
}

static struct term read_expression(struct run *run, bool starts_with_cfa)
{
    size_t size = cursor_leb(&run->code, false);
    const uint8_t *bytes = cursor_take(&run->code, size);
    return expression_reduce(cursor_over(bytes, bytes ? size : 0), run->machine, run->pc, starts_with_cfa,
                             &run->uses_pc);
}

static struct rule rule_of_expression(struct run *run, bool is_address)
{
    struct term term = read_expression(run, true);
    bool fits = !term.addend && !(term.loaded && is_address);
    return rule_make(term.loaded || is_address ? RULE_SAVED : RULE_VALUE, fits ? term.base : REGISTER_NONE,
                     term.offset);
}

static void set_rule(struct run *run, uint8_t instruction, uint64_t number)
{
    size_t slot = slot_of(run, number);
    struct rule rule = {RULE_SAME, 0, 0};
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        rule = rule_make(RULE_SAVED, REGISTER_CFA, read_factored(run, instruction == CFA_OFFSET_SIGNED));
        break;
    case CFA_VALUE_OFFSET:
    case CFA_VALUE_OFFSET_SIGNED:
        rule =
            rule_make(RULE_VALUE, REGISTER_CFA, read_factored(run, instruction == CFA_VALUE_OFFSET_SIGNED));
        break;
    case CFA_RESTORE_EXTENDED:
        rule = run->common->first.followed[slot % FOLLOWED];
        break;
    case CFA_UNDEFINED:
        rule.kind = RULE_UNDEFINED;
        break;
    case CFA_REGISTER:
        rule = rule_make(RULE_VALUE, read_register(run), 0);
        break;
    case CFA_EXPRESSION:
    case CFA_VALUE_EXPRESSION:
        rule = rule_of_expression(run, instruction == CFA_EXPRESSION);
        break;
    case CFA_SAME_VALUE:
        break;
    default:
        run->code.failed = true;
    }
    if (slot < FOLLOWED)
        run->row->followed[slot] = rule;
}

static void define_cfa(struct run *run, uint8_t instruction)
{
    struct unwind_row *row = run->row;
    struct term term = {.base = row->cfa.base, .offset = (uint64_t)(int64_t)row->cfa.offset};
    if (instruction == CFA_DEFINE || instruction == CFA_DEFINE_SIGNED || instruction == CFA_DEFINE_REGISTER)
        term.base = (uint8_t)read_register(run);
    if (instruction == CFA_DEFINE || instruction == CFA_DEFINE_OFFSET)
        term.offset = cursor_leb(&run->code, false);
    else if (instruction == CFA_DEFINE_EXPRESSION)
        term = read_expression(run, false);
    else if (instruction != CFA_DEFINE_REGISTER)
        term.offset = read_factored(run, true);
    row->cfa = rule_make(term.loaded ? RULE_SAVED : RULE_VALUE,
                         term.addend > INT16_MAX ? REGISTER_NONE : term.base, term.offset);
    row->cfa_addend = (int16_t)(term.addend & INT16_MAX);
}

/* Returns by how many units it advances. */
static uint64_t execute(struct run *run)
{
    uint8_t instruction = cursor_u8(&run->code);
    switch (instruction) {
    case CFA_ADVANCE ... CFA_OFFSET - 1:
        return instruction - CFA_ADVANCE;
    case CFA_ADVANCE_1 ... CFA_ADVANCE_4:
        return cursor_sized(&run->code, (size_t)1 << (instruction - CFA_ADVANCE_1), false);
    case CFA_OFFSET ... UINT8_MAX:
        set_rule(run, instruction < CFA_RESTORE ? CFA_OFFSET_EXTENDED : CFA_RESTORE_EXTENDED,
                 instruction & 0x3f);
        break;
    case CFA_DEFINE ... CFA_DEFINE_EXPRESSION:
    case CFA_DEFINE_SIGNED:
    case CFA_DEFINE_OFFSET_SIGNED:
        define_cfa(run, instruction);
        break;
    case CFA_REMEMBER:
        if (!(run->code.failed = run->depth == REMEMBERED_MAX))
            run->remembered[run->depth++] = *run->row;
        break;
    case CFA_RECALL:
        if (!(run->code.failed = !run->depth))
            *run->row = run->remembered[--run->depth];
        break;
    case CFA_NEGATE_SIGNING:
        run->row->flags ^= ROW_SIGNED;
        break;
    case CFA_ARGUMENTS_SIZE:
        cursor_leb(&run->code, false);
        break;
    case CFA_NOP:
        break;
    default:
        set_rule(run, instruction, cursor_leb(&run->code, false));
    }
    return 0;
}

bool cfi_run(struct table_reader *reader, const struct cfi_common *common, struct cfi_program program,
             uint64_t pc, struct row_span *span, struct unwind_row *row)
{
    struct run run = {.machine = reader->machine, .common = common, .pc = pc, .row = row};
    while (program.at < program.end) {
        run.code = table_reader_view(reader, program.at, LESSER(program.end - program.at, CFA_BYTES_MAX));
        size_t before = run.code.left;
        uint64_t advance = execute(&run) * common->code_factor;
        if (run.code.failed)
            return false;
        program.at += before - run.code.left;
        if (advance > pc - span->start) {
            span->end = span->start + LESSER(advance, span->end - span->start);
            break;
        }
        span->start += advance;
    }
    if (run.uses_pc)
        *span = (struct row_span){pc, pc + 1};
    return true;
}
