/* The Thumb-2 instruction set, T32. The groups of encodings are those of its decode tables. A long
 * instruction has its first half in the upper bits. */
#include "agent/arch/arm_common.h"

enum operation {
    ORR = 2, /* or mov */
    ADD = 8,
    SUB = 13, /* or cmp */
};

static bool starts_long(unsigned half)
{
    return half >= 0xe800 && half < 0xfffe; /* the last two are far likelier the top of a negative number */
}

static unsigned low(const struct arm_decoding *at, unsigned lowest)
{
    return arm_field(at, lowest, 3);
}

static void transfer_at(const struct arm_decoding *at, unsigned words, unsigned number, unsigned base,
                        unsigned offset)
{
    arm_transfer(at, (struct arm_access){arm_field(at, 11, 1), words, number, .base = base, .is_before = true,
                                         .offset = (int32_t)offset});
}

/* The instructions that it governs are taken as they stand, and it is a branch over them. */
static void decode_if_then(const struct arm_decoding *at, struct cursor rest)
{
    int32_t bytes = 0;
    for (unsigned mask = arm_field(at, 0, 4); mask; mask = mask << 1 & 15) {
        bool is_long = starts_long(cursor_u16(&rest));
        cursor_take(&rest, is_long ? 2 : 0);
        bytes += is_long ? 4 : 2;
    }
    arm_branch(at, 0, bytes - 2);
}

static void decode_miscellany(const struct arm_decoding *at, struct cursor rest)
{
    bool pops = arm_field(at, 11, 1);
    int32_t bytes = 4 * (int32_t)arm_field(at, 0, 7);
    if (arm_is(at, 0x0f00, 0)) {
        arm_move(at, SP, SP, arm_field(at, 7, 1) ? -bytes : bytes);
    } else if (arm_is(at, 0x0500, 0x0100)) { /* cbz, cbnz */
        arm_branch(at, 0, (int32_t)(arm_field(at, 9, 1) << 6 | arm_field(at, 3, 5) << 1));
    } else if (arm_is(at, 0x0600, 0x0400)) { /* push, pop */
        unsigned list = arm_field(at, 0, 8) | arm_field(at, 8, 1) << (pops ? PC : LR);
        arm_transfer_many(
            at, (struct arm_access){pops, .base = SP, .is_before = !pops, .writes_back = true, (int32_t)list},
            pops);
    } else if (arm_is(at, 0x0700, 0x0200)) { /* extensions, reversals */
        arm_spoil(at, low(at, 0));
    } else if (!arm_is(at, 0x0f00, 0x0f00)) { /* bkpt, and what no program uses */
        at->instruction->flow = FLOW_STOP;
    } else if (arm_field(at, 0, 4)) {
        decode_if_then(at, rest);
    } else if (at->bits == 0xbf00) {
        at->instruction->flow = FLOW_PADDING;
    }
}

/* Between two registers; the first group takes only low ones. */
static void decode_pair(const struct arm_decoding *at)
{
    unsigned operation = arm_field(at, 6, 4);
    unsigned to = arm_field(at, 7, 1) << 3 | low(at, 0);
    unsigned from = arm_register(at, 3);
    if (!arm_field(at, 10, 1) && operation != 8 && operation != 10 && operation != 11) /* tst, cmp, cmn */
        arm_spoil(at, low(at, 0));
    else if (at->bits == 0x46c0)
        at->instruction->flow = FLOW_PADDING;
    else if (arm_is(at, 0x0700, 0x0400))
        arm_add(at, to, to, from, 0);
    else if (arm_is(at, 0x0700, 0x0600))
        arm_move(at, to, from, 0);
    else if (arm_is(at, 0x0787, 0x0700))
        arm_exchange(at, from);
    else if (arm_is(at, 0x0700, 0x0700))
        at->instruction->flow = low(at, 0) || from >= SP + 2 ? FLOW_STOP : FLOW_CALL;
}

static void decode_short(const struct arm_decoding *at, struct cursor rest)
{
    unsigned byte = arm_field(at, 0, 8);
    unsigned group = arm_field(at, 11, 5);
    switch (group) {
    case 0 ... 2: /* shifts */
        if (at->bits >= 0x40 || low(at, 0) == low(at, 3))
            arm_spoil(at, low(at, 0));
        else
            arm_move(at, low(at, 0), low(at, 3), 0);
        if (!at->bits)
            at->instruction->flow = FLOW_STOP;
        return;
    case 3:
        if (arm_field(at, 10, 1))
            arm_move(at, low(at, 0), low(at, 3), (arm_field(at, 9, 1) ? -1 : 1) * (int32_t)low(at, 6));
        else
            arm_spoil(at, low(at, 0));
        return;
    case 4:
        arm_move(at, low(at, 8), REGISTER_NONE, (int32_t)byte);
        return;
    case 5:
        instruction_move(at->instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE, byte);
        return;
    case 6 ... 7:
        arm_move(at, low(at, 8), low(at, 8), group == 6 ? (int32_t)byte : -(int32_t)byte);
        return;
    case 8:
        decode_pair(at);
        return;
    case 9:
        transfer_at(at, 1, low(at, 8), PC, 4 * byte);
        return;
    case 10 ... 11: /* with an index */
        if (low(at, 9) >= 3)
            arm_spoil(at, low(at, 0));
        return;
    case 12 ... 17:
        transfer_at(at, group < 14, low(at, 0), low(at, 3), 4 * arm_field(at, 6, 5));
        return;
    case 18 ... 19:
        transfer_at(at, 1, low(at, 8), SP, 4 * byte);
        return;
    case 20 ... 21:
        arm_move(at, low(at, 8), group == 20 ? PC : SP, 4 * (int32_t)byte);
        return;
    case 22 ... 23:
        decode_miscellany(at, rest);
        return;
    case 24 ... 25:
        arm_transfer_many(
            at, (struct arm_access){group == 25, .base = low(at, 8), .writes_back = true, (int32_t)byte},
            true);
        return;
    case 26 ... 27:
        if (arm_register(at, 8) < ALWAYS)
            arm_branch(at, arm_register(at, 8), 2 * arm_signed(byte, 8));
        else
            at->instruction->flow = at->bits == 0xdf00 ? FLOW_SYSTEM_CALL : FLOW_STOP;
        return;
    case 28:
        arm_branch(at, ALWAYS, 2 * arm_signed(arm_field(at, 0, 11), 11));
        return;
    default:
        at->instruction->flow = FLOW_STOP;
    }
}

/* Of several registers, of two, and exclusive ones; and the branches through a table. */
static void decode_transfers(const struct arm_decoding *at)
{
    bool ascends = arm_field(at, 23, 1);
    struct arm_access access = {.is_load = arm_field(at, 20, 1),
                                .words = 2,
                                .first = arm_register(at, 12),
                                .second = arm_register(at, 8),
                                .base = arm_register(at, 16),
                                .is_before = arm_field(at, 24, 1),
                                .writes_back = arm_field(at, 21, 1),
                                .offset = (ascends ? 4 : -4) * (int32_t)arm_field(at, 0, 8)};
    if (!arm_field(at, 22, 1)) {
        access.offset = (int32_t)arm_field(at, 0, 16);
        arm_transfer_many(at, access, ascends);
        if (ascends == access.is_before || arm_field(at, SP, 1))
            at->instruction->flow = FLOW_STOP;
    } else if (access.is_before || access.writes_back) {
        arm_transfer(at, access);
    } else if (arm_is(at, 0xfff0ffe0, 0xe8d0f000)) { /* tbb, tbh */
        arm_switch(at, access.base, 1 + arm_field(at, 4, 1), 1);
    } else {
        arm_spoil(at, access.is_load ? access.first : ascends ? arm_register(at, 0) : access.second);
    }
}

static void decode_shifted(const struct arm_decoding *at)
{
    unsigned to = arm_register(at, 8);
    unsigned from = arm_register(at, 16);
    unsigned operation = arm_field(at, 21, 4);
    unsigned shift = low(at, 12) << 2 | arm_field(at, 6, 2);
    bool shifts_left = !arm_field(at, 4, 2);
    if (to == PC) /* it only compares */
        return;
    if (operation == ORR && from == PC && shifts_left && !shift)
        arm_move(at, to, arm_register(at, 0), 0);
    else if (operation == ADD && shifts_left)
        arm_add(at, to, from, arm_register(at, 0), shift);
    else
        arm_spoil(at, to);
}

static uint32_t expand_immediate(unsigned bits)
{
    static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
    return bits < 0x400 ? (bits & 0xff) * repeats[bits >> 8] : arm_rotate(0x80 | (bits & 0x7f), bits >> 7);
}

static void decode_immediate(const struct arm_decoding *at)
{
    unsigned to = arm_register(at, 8);
    unsigned from = arm_register(at, 16);
    unsigned bits = arm_field(at, 26, 1) << 11 | low(at, 12) << 8 | arm_field(at, 0, 8);
    bool is_plain = arm_field(at, 25, 1);
    uint32_t value = is_plain ? bits : expand_immediate(bits);
    unsigned operation = arm_field(at, 21, 4);
    bool adds = operation == (is_plain ? 0 : ADD);
    bool subtracts = operation == (is_plain ? 5 : SUB);
    if (to == PC && subtracts)
        instruction_move(at->instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE, value);
    if (to == PC)
        return;
    if (adds || subtracts)
        arm_move(at, to, from, (int32_t)(adds ? value : -value));
    else if (operation == ORR && (is_plain || from == PC)) /* movw, mov */
        arm_move(at, to, REGISTER_NONE, (int32_t)(is_plain ? from << 12 | bits : value));
    else
        arm_spoil(at, to);
}

static void decode_control(const struct arm_decoding *at)
{
    unsigned sign = arm_field(at, 26, 1);
    unsigned first = arm_field(at, 13, 1);
    unsigned second = arm_field(at, 11, 1);
    unsigned condition = arm_register(at, 22);
    if (arm_field(at, 12, 1)) { /* b, bl */
        unsigned top = sign << 2 | (first == sign) << 1 | (second == sign);
        arm_branch(at, ALWAYS,
                   2 * arm_signed(top << 21 | arm_field(at, 16, 10) << 11 | arm_field(at, 0, 11), 24));
        at->instruction->flow = arm_field(at, 14, 1) ? FLOW_CALL : FLOW_JUMP;
    } else if (arm_field(at, 14, 1)) { /* blx. Its target is Arm, which this decoder would misread */
        at->instruction->flow = arm_field(at, 0, 1) ? FLOW_STOP : FLOW_CALL;
    } else if (condition < ALWAYS) {
        unsigned top = sign << 2 | second << 1 | first;
        arm_branch(at, condition,
                   2 * arm_signed(top << 17 | arm_field(at, 16, 6) << 11 | arm_field(at, 0, 11), 20));
    } else if (at->bits == 0xf3af8000) {
        at->instruction->flow = FLOW_PADDING;
    } else if (arm_is(at, 0xffe00000, 0xf3e00000)) { /* mrs */
        arm_spoil(at, arm_register(at, 8));
    } else if (sign) { /* udf */
        at->instruction->flow = FLOW_STOP;
    }
}

static void decode_single(const struct arm_decoding *at)
{
    unsigned size = 1 << arm_field(at, 21, 2);
    struct arm_access access = {arm_field(at, 20, 1), size == 4, arm_register(at, 12),
                                .base = arm_register(at, 16), .is_before = true};
    bool adds = arm_field(at, 23, 1);
    if (arm_field(at, 24, 1) && !access.is_load) { /* vld1, vst1 and their like */
        if (arm_register(at, 0) != PC)
            arm_spoil(at, access.base);
        return;
    }
    if (adds || access.base == PC) {
        access.offset = (int32_t)arm_field(at, 0, 12);
    } else if (arm_field(at, 11, 1)) {
        access.offset = (int32_t)arm_field(at, 0, 8);
        access.is_before = arm_field(at, 10, 1);
        adds = arm_field(at, 9, 1);
        access.writes_back = arm_field(at, 8, 1);
    } else {
        if (access.is_load && (access.words || access.first != PC))
            arm_load_entry(at, access.first, access.base, size);
        return;
    }
    access.offset *= adds ? 1 : -1;
    arm_transfer(at, access);
}

static void decode_long(const struct arm_decoding *at)
{
    if (arm_is(at, 0xfe000000, 0xe8000000)) {
        decode_transfers(at);
    } else if (arm_is(at, 0xfe000000, 0xea000000)) {
        decode_shifted(at);
    } else if (arm_is(at, 0xf8008000, 0xf0000000)) {
        decode_immediate(at);
    } else if (arm_is(at, 0xf8008000, 0xf0008000)) {
        decode_control(at);
    } else if (arm_is(at, 0xfe000000, 0xf8000000)) {
        decode_single(at);
    } else if (arm_is(at, 0xfe000000, 0xfa000000)) { /* between registers; multiplies, divisions */
        at->instruction->spoilt = register_bit(arm_register(at, 8));
        if (arm_is(at, 0xff800000, 0xfb800000))
            at->instruction->spoilt |= register_bit(arm_register(at, 12));
    } else if (!arm_is(at, 0x03000000, 0x03000000)) { /* which is NEON */
        arm_coprocessor(at);
    }
}

void thumb_decode(struct cursor code, uint64_t address, struct instruction *instruction)
{
    struct arm_decoding at = {cursor_u16(&code), address + 4, instruction};
    *instruction = (struct instruction){.size = starts_long(at.bits) ? 4 : 2};
    if (instruction->size == 2) {
        decode_short(&at, code);
        return;
    }
    at.bits = at.bits << 16 | cursor_u16(&code);
    decode_long(&at);
}
