#include "agent/files/rows/expression.h"

enum dwarf_operation {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LIT0 = 0x30,
    OP_BREG0 = 0x70,
    OP_NUMBERED = 32, /* of each of those two */
};

enum {
    CONSTANT = REGISTERS, /* as a base */
    DEPTH = 8,
};

static void add(struct term *term, uint64_t value)
{
    *(term->loaded ? &term->addend : &term->offset) += value;
}

static bool combine(uint8_t operation, struct term *left, struct term right)
{
    if (right.base != CONSTANT)
        return false;
    if (operation == OP_PLUS || operation == OP_MINUS) {
        add(left, operation == OP_PLUS ? right.offset : -right.offset);
        return true;
    }
    if (operation == OP_AND)
        left->offset &= right.offset;
    else if (operation == OP_MUL)
        left->offset *= right.offset;
    else if (operation == OP_GE)
        left->offset = (int64_t)left->offset >= (int64_t)right.offset;
    else if (operation == OP_SHL && right.offset < 64)
        left->offset <<= right.offset;
    else
        return false;
    return left->base == CONSTANT;
}

/* False if the operation pushes nothing of its own. */
static bool read_operand(uint8_t operation, struct cursor *code, struct term *term)
{
    *term = (struct term){.base = CONSTANT};
    if (operation >= OP_LIT0 && operation < OP_LIT0 + OP_NUMBERED)
        term->offset = operation - OP_LIT0;
    else if (operation >= OP_BREG0 && operation < OP_BREG0 + OP_NUMBERED)
        *term = (struct term){.base = operation - OP_BREG0, .offset = cursor_leb(code, true)};
    else if (operation >= OP_CONST1U && operation <= OP_CONST8S)
        term->offset = cursor_sized(code, (size_t)1 << (operation - OP_CONST1U) / 2, operation & 1);
    else if (operation == OP_CONSTU || operation == OP_CONSTS)
        term->offset = cursor_leb(code, operation == OP_CONSTS);
    else
        return false;
    return true;
}

struct term expression_reduce(struct cursor code, const struct machine *machine, uint64_t pc,
                              bool starts_with_cfa, bool *uses_pc)
{
    struct term stack[1 + DEPTH] = {{.base = REGISTER_NONE}, {.base = REGISTER_CFA}};
    struct term *top = stack + starts_with_cfa;
    for (bool sound = true; sound && !code.failed;) {
        if (!code.left)
            return top->base == CONSTANT ? stack[0] : *top;
        uint8_t operation = cursor_u8(&code);
        struct term term;
        if (read_operand(operation, &code, &term)) {
            /* A PLT asks only for the low bits, which loading does not change. */
            *uses_pc |= term.base == machine->pc;
            if ((sound = top < stack + DEPTH))
                *++top = term.base == machine->pc ? (struct term){term.offset + pc, .base = CONSTANT} : term;
        } else if (top == stack) {
            sound = false;
        } else if (operation == OP_DEREF) {
            sound = !top->loaded && top->base != CONSTANT;
            top->loaded = true;
        } else if (operation == OP_PLUS_UCONST) {
            add(top, cursor_leb(&code, false));
        } else {
            top--;
            sound = operation == OP_DROP || (top > stack && combine(operation, top, top[1]));
        }
    }
    return stack[0];
}
