/* The Arm instruction set, A32. The groups of encodings are those of its decode tables. */
#include "agent/arch/arm_common.h"

#define MOV_LR_PC 0xe1a0e00f

enum operation {
    SUB = 2,
    ADD = 4,
    TST = 8,
    CMP = 10,
    CMN = 11,
    MOV = 13,
};

static struct arm_access access_of(const struct arm_decoding *at, unsigned words, uint32_t offset)
{
    bool is_before = arm_field(at, 24, 1);
    return (struct arm_access){.is_load = arm_field(at, 20, 1),
                               .words = words,
                               .first = arm_register(at, 12),
                               .second = (arm_register(at, 12) + 1) & PC,
                               .base = arm_register(at, 16),
                               .is_before = is_before,
                               .writes_back = !is_before || arm_field(at, 21, 1),
                               .offset = arm_field(at, 23, 1) ? (int32_t)offset : -(int32_t)offset};
}

/* With a register as the offset. */
static void transfer_indexed(const struct arm_decoding *at, struct arm_access access, unsigned size)
{
    if (access.is_load)
        arm_load_entry(at, access.first, access.base, size);
    if (access.is_load && access.words == 2)
        arm_spoil(at, access.second);
    if (access.writes_back)
        arm_spoil(at, access.base);
}

static void decode_immediate(const struct arm_decoding *at)
{
    unsigned operation = arm_field(at, 21, 4);
    unsigned to = arm_register(at, 12);
    uint32_t value = arm_rotate(arm_field(at, 0, 8), 2 * arm_field(at, 8, 4));
    if (arm_is(at, 0x0ff00000, 0x03000000)) /* movw */
        arm_move(at, to, REGISTER_NONE, (int32_t)(arm_field(at, 16, 4) << 12 | arm_field(at, 0, 12)));
    else if (arm_is(at, 0x0fb00000, 0x03200000)) /* hints, msr */
        at->instruction->flow = arm_is(at, 0x0fffffff, 0x0320f000) ? FLOW_PADDING : FLOW_NEXT;
    else if (operation == CMP && arm_field(at, 20, 1))
        instruction_move(at->instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE, value);
    else if (operation == ADD || operation == SUB)
        arm_move(at, to, arm_register(at, 16), (int32_t)(operation == ADD ? value : -value));
    else if (operation == MOV)
        arm_move(at, to, REGISTER_NONE, (int32_t)value);
    else if (operation < TST || operation > CMN || !arm_field(at, 20, 1)) /* the last is movt */
        arm_spoil(at, to);
}

static void decode_register(const struct arm_decoding *at)
{
    unsigned operation = arm_field(at, 21, 4);
    unsigned to = arm_register(at, 12);
    unsigned from = arm_register(at, 16);
    unsigned other = arm_register(at, 0);
    bool shifts_left = arm_is(at, 0x70, 0);
    unsigned shift = arm_field(at, 7, 5);
    if (at->bits == 0xe1a00000)
        at->instruction->flow = FLOW_PADDING;
    else if (operation == MOV && shifts_left && !shift)
        arm_move(at, to, other, 0);
    else if (operation == ADD && shifts_left && to == PC && from == PC && arm_field(at, 28, 4) != ALWAYS)
        arm_switch(at, PC, 0, shift); /* into a row of branches */
    else if (operation == ADD && shifts_left)
        arm_add(at, to, from, other, shift);
    else if (operation < TST || operation > CMN)
        arm_spoil(at, to);
}

/* Multiplies, exclusive accesses, and loads and stores of other sizes than a word or a byte. */
static void decode_extra(const struct arm_decoding *at)
{
    unsigned kind = arm_field(at, 5, 2);
    if (!kind) {
        bool multiplies = !arm_field(at, 24, 1);
        if (multiplies)
            arm_spoil(at, arm_register(at, 16));
        if (!multiplies || arm_field(at, 23, 1) || arm_field(at, 21, 2) == 2)
            arm_spoil(at, arm_register(at, 12));
        return;
    }
    bool is_pair = kind > 1 && !arm_field(at, 20, 1);
    struct arm_access access = access_of(at, is_pair ? 2 : 0, arm_field(at, 8, 4) << 4 | arm_field(at, 0, 4));
    access.is_load |= kind == 2;
    if (arm_field(at, 22, 1))
        arm_transfer(at, access);
    else
        transfer_indexed(at, access, 2);
}

static void decode_other(const struct arm_decoding *at)
{
    if (arm_is(at, 0x0ffffff0, 0x012fff10))
        arm_exchange(at, arm_register(at, 0));
    else if (arm_is(at, 0x0ffffff0, 0x012fff30))
        at->instruction->flow = FLOW_CALL;
    else if (arm_is(at, 0xf0, 0x70)) /* bkpt */
        at->instruction->flow = FLOW_STOP;
    else if (arm_field(at, 7, 1)) /* multiplies of halves */
        arm_spoil(at, arm_register(at, 16));
    else if (arm_register(at, 12) != PC)
        arm_spoil(at, arm_register(at, 12));
}

static void decode_media(const struct arm_decoding *at)
{
    bool multiplies = arm_is(at, 0x0f800000, 0x07000000) || arm_is(at, 0x0ff00000, 0x07800000);
    if (arm_is(at, 0x0ff000f0, 0x07f000f0)) /* udf */
        at->instruction->flow = FLOW_STOP;
    else
        arm_spoil(at, arm_register(at, multiplies ? 16 : 12));
}

static void decode_group(const struct arm_decoding *at)
{
    bool is_byte = arm_field(at, 22, 1);
    switch (arm_field(at, 25, 3)) {
    case 0:
        if (arm_is(at, 0x90, 0x90))
            decode_extra(at);
        else if (arm_is(at, 0x01900000, 0x01000000))
            decode_other(at);
        else
            decode_register(at);
        return;
    case 1:
        decode_immediate(at);
        return;
    case 2:
        arm_transfer(at, access_of(at, !is_byte, arm_field(at, 0, 12)));
        return;
    case 3:
        if (arm_field(at, 4, 1))
            decode_media(at);
        else
            transfer_indexed(at, access_of(at, !is_byte, 0), is_byte ? 1 : 4);
        return;
    case 4: {
        struct arm_access access = access_of(at, 1, 0);
        access.writes_back = arm_field(at, 21, 1);
        access.offset = (int32_t)arm_field(at, 0, 16);
        arm_transfer_many(at, access, arm_field(at, 23, 1));
        return;
    }
    case 5:
        arm_branch(at, arm_field(at, 28, 4), 4 * arm_signed(arm_field(at, 0, 24), 24));
        at->instruction->flow = arm_field(at, 24, 1) ? FLOW_CALL : at->instruction->flow;
        return;
    default:
        if (arm_is(at, 0x0f000000, 0x0f000000))
            at->instruction->flow = arm_field(at, 0, 20) ? FLOW_STOP : FLOW_SYSTEM_CALL;
        else
            arm_coprocessor(at);
    }
}

static void decode_unconditional(const struct arm_decoding *at)
{
    if (arm_field(at, 25, 3) == 5) /* blx. Its target is Thumb, which this decoder would misread */
        at->instruction->flow = FLOW_CALL;
    else if (arm_is(at, 0x0f100000, 0x04000000) && arm_register(at, 0) != PC) /* vld1, vst1 and their like */
        arm_spoil(at, arm_register(at, 16));
    else if (arm_field(at, 24, 4) < 2 || arm_field(at, 24, 4) > 7)
        at->instruction->flow = FLOW_STOP;
}

/* Only what changes the flow or the stack pointer is worth following both ways. */
static void make_conditional(struct instruction *instruction, unsigned condition, struct cursor rest)
{
    uint64_t written = instruction->spoilt;
    for (size_t i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].operation != EFFECT_STORE)
            written |= register_bit(instruction->effects[i].to);
    if (instruction->flow <= FLOW_BRANCH && !(written & register_bit(SP))) {
        instruction->effect_count = 0;
        instruction->spoilt = written & ~register_bit(REGISTER_NONE);
        return;
    }
    instruction->is_range_check = condition == LOWER_OR_SAME;
    for (instruction->optional_bytes = 4; rest.left >= 4 && cursor_u32(&rest) >> 28 == condition;)
        instruction->optional_bytes += 4;
}

void arm_decode(struct cursor code, uint64_t address, struct instruction *instruction)
{
    struct arm_decoding at = {cursor_u32(&code), address + 8, instruction};
    unsigned condition = arm_field(&at, 28, 4);
    *instruction = (struct instruction){.size = 4};
    if (at.bits >> 21 == 0) { /* andeq, which is far likelier to be a small number or an address */
        instruction->flow = FLOW_STOP;
    } else if (at.bits == MOV_LR_PC) { /* with the jump that follows, it is how old code calls */
        *instruction = (struct instruction){.size = 8, .flow = FLOW_CALL};
    } else if (condition > ALWAYS) {
        decode_unconditional(&at);
    } else {
        decode_group(&at);
        if (condition != ALWAYS)
            make_conditional(instruction, condition, code);
    }
}
