/* What the two instruction sets of 32-bit Arm share: the registers, and the meaning of moves, loads and
 * stores. */
#pragma once

#include "agent/arch/machine.h"

enum {
    R0 = 0,
    R7 = 7,  /* Thumb's frame pointer */
    FP = 11, /* Arm's */
    IP = 12,
    SP = 13,
    LR = 14,
    PC = 15,
    SCRATCH = 16, /* no register of the core's; it holds what a jump table counts from */
};

enum {
    HIGHER = 8, /* conditions */
    LOWER_OR_SAME = 9,
    ALWAYS = 14,
};

struct arm_decoding {
    uint32_t bits;
    uint64_t pc; /* as the instruction reads it */
    struct instruction *instruction;
};

struct arm_access {
    bool is_load;
    uint8_t words; /* 1 or 2; 0 for less than one */
    uint8_t first;
    uint8_t second;
    uint8_t base;
    bool is_before; /* the offset counts for the access itself */
    bool writes_back;
    int32_t offset;
};

static inline unsigned arm_field(const struct arm_decoding *at, unsigned lowest, unsigned width)
{
    return at->bits >> lowest & ((1U << width) - 1);
}

static inline unsigned arm_register(const struct arm_decoding *at, unsigned lowest)
{
    return arm_field(at, lowest, 4);
}

static inline bool arm_is(const struct arm_decoding *at, uint32_t mask, uint32_t bits)
{
    return (at->bits & mask) == bits;
}

static inline int32_t arm_signed(uint32_t value, unsigned width)
{
    uint32_t sign = 1U << (width - 1);
    return (int32_t)((value ^ sign) - sign);
}

static inline uint32_t arm_rotate(uint32_t value, unsigned by)
{
    return value >> by | value << (-by & 31);
}

/* Each of these is a jump or a return if it writes the pc. `from` may be REGISTER_NONE, for a constant. */
void arm_spoil(const struct arm_decoding *at, unsigned to);
void arm_move(const struct arm_decoding *at, unsigned to, unsigned from, int32_t amount);
void arm_add(const struct arm_decoding *at, unsigned to, unsigned from, unsigned other, unsigned shift);
void arm_load_entry(const struct arm_decoding *at, unsigned to, unsigned base, unsigned size);
void arm_transfer(const struct arm_decoding *at, struct arm_access access);

/* The access has a bit for each register as its offset, and `is_before` as ldmib and ldmdb do. */
void arm_transfer_many(const struct arm_decoding *at, struct arm_access access, bool ascends);

/* To the pc plus an entry of the table at `base`, shifted. With a size of 0, the index itself is the entry.
 */
void arm_switch(const struct arm_decoding *at, unsigned base, unsigned size, unsigned shift);

void arm_exchange(const struct arm_decoding *at, unsigned through);
void arm_branch(const struct arm_decoding *at, unsigned condition, int32_t distance);

/* Floating point and the coprocessors, whose encodings are the same in both sets. */
void arm_coprocessor(const struct arm_decoding *at);

void arm_decode(struct cursor code, uint64_t address, struct instruction *instruction);
void thumb_decode(struct cursor code, uint64_t address, struct instruction *instruction);
