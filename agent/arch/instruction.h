/* A machine instruction, reduced to what finding a caller needs: where control goes next, and what becomes of
 * the general registers and the stack. Registers have their DWARF numbers. */
#pragma once

#include "common/base.h"

/* These follow the highest register of any machine. */
enum {
    REGISTER_NONE = 33, /* never has a value, so a rule that cannot be expressed fails if it is needed */
    REGISTER_CFA,       /* the caller's stack pointer */
    REGISTERS,
};

enum {
    INSTRUCTION_BYTES_MAX = 16, /* that a decoder looks at */
    EFFECTS_MAX = 5,
};

enum instruction_flow {
    FLOW_NEXT,
    FLOW_PADDING, /* does nothing, and may lie between functions */
    FLOW_BRANCH,  /* to the target, or to the next */
    FLOW_SYSTEM_CALL,
    FLOW_CALL, /* the target is 0 if it is not known */
    /* The rest never go on to the next instruction. */
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP, /* to the address in a register, after the effects */
    FLOW_RETURN,        /* the same */
    FLOW_STOP,          /* a trap, or bytes that are no instruction */
};

/* As an effect's `from` or `other`, REGISTER_NONE reads as 0. */
enum effect_operation {
    EFFECT_SET,   /* to = from + amount */
    EFFECT_LOAD,  /* to = the word at from + amount */
    EFFECT_STORE, /* the word at to + amount = from; or something unknown, if that is REGISTER_NONE */
    EFFECT_ADD,   /* to = from + (other << shift), where other is first extended from `size` bytes, if set */
    EFFECT_SUBTRACT, /* to = from - other */
    EFFECT_INDEX,    /* to = some entry of the table at from + amount, whose entries have `size` bytes */
    EFFECT_COMPARE,  /* a register with the amount, as before a jump through a table */
};

struct effect {
    uint8_t operation;
    uint8_t to;
    uint8_t from;
    uint8_t other;
    uint8_t size;
    uint8_t shift;
    bool is_signed;
    int64_t amount;
};

struct instruction {
    uint8_t size;
    uint8_t flow;
    uint8_t through;        /* the register of an indirect jump or a return */
    bool is_range_check;    /* a branch on "above", or on its opposite */
    bool uses_frame;        /* it reads or writes memory at the stack pointer or above */
    bool restores;          /* what it spoils comes from the stack */
    bool reads_own_address; /* by a call to a stub that gives its return address, and is otherwise no call */
    uint8_t optional_bytes; /* if not 0, it runs only on a condition, and so do the others within so many */
    uint8_t effect_count;
    uint64_t target;
    uint64_t spoilt; /* a bit for each register that ends up with a value that the effects do not give */
    struct effect effects[EFFECTS_MAX];
};

static inline void instruction_add(struct instruction *instruction, struct effect effect)
{
    instruction->effects[instruction->effect_count++] = effect;
}

static inline void instruction_move(struct instruction *instruction, enum effect_operation operation,
                                    unsigned to, unsigned from, int64_t amount)
{
    instruction_add(instruction, (struct effect){operation, to, from, .amount = amount});
}

static inline uint64_t register_bit(unsigned number)
{
    return UINT64_C(1) << number;
}

/* By how much it raises the stack pointer, where that is by a constant. */
static inline int64_t instruction_stack_rise(const struct instruction *instruction, unsigned sp)
{
    const struct effect *last = &instruction->effects[GREATER(instruction->effect_count, 1) - 1];
    return last->operation == EFFECT_SET && last->to == sp && last->from == sp ? last->amount : 0;
}

static inline bool instruction_goes_on(const struct instruction *instruction)
{
    return instruction->flow < FLOW_JUMP || instruction->optional_bytes;
}
