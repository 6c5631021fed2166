/* ARM64. The groups of encodings are those of the A64 decode tables. */
#include <elf.h>

#include "agent/arch/machine.h"

enum {
    X0 = 0,
    X8 = 8,
    X19 = 19,
    FP = 29,
    LR = 30,
    SP = 31, /* or the zero register, as the instruction has it */
    PC = 32,
};

enum {
    NOP = (int)0xd503201f,
    HIGHER = 8, /* conditions */
    LOWER_OR_SAME = 9,
    ALWAYS = 14,
};

struct word {
    uint32_t bits;
    uint64_t address;
    unsigned rd; /* or Rt */
    unsigned rn;
    unsigned rm;
};

static unsigned field(struct word word, unsigned lowest, unsigned width)
{
    return word.bits >> lowest & ((1U << width) - 1);
}

static int64_t signed_field(struct word word, unsigned lowest, unsigned width)
{
    int64_t sign = INT64_C(1) << (width - 1);
    return (field(word, lowest, width) ^ sign) - sign;
}

static bool is(struct word word, uint32_t mask, uint32_t bits)
{
    return (word.bits & mask) == bits;
}

static unsigned or_zero(unsigned number)
{
    return number == SP ? REGISTER_NONE : number;
}

static void spoil(struct instruction *instruction, unsigned number)
{
    instruction->spoilt |= register_bit(number);
}

static void branch(struct instruction *instruction, enum instruction_flow flow, struct word word,
                   unsigned lowest, unsigned width)
{
    instruction->flow = flow;
    instruction->target = word.address + (uint64_t)(4 * signed_field(word, lowest, width));
}

/* The forms that authenticate their pointer are among these. retaa and retab name no register. */
static void decode_register_branch(struct word word, struct instruction *instruction)
{
    static const uint8_t flows[] = {FLOW_INDIRECT_JUMP, FLOW_CALL, FLOW_RETURN};
    unsigned kind = field(word, 21, 3);
    instruction->flow = kind < COUNT_OF(flows) ? flows[kind] : FLOW_STOP;
    instruction->through = word.rn == SP ? LR : word.rn;
}

static void decode_control(struct word word, struct instruction *instruction)
{
    if (is(word, 0x7c000000, 0x14000000)) { /* b, bl */
        branch(instruction, field(word, 31, 1) ? FLOW_CALL : FLOW_JUMP, word, 0, 26);
    } else if (is(word, 0xff000000, 0x54000000)) { /* b.cond */
        unsigned condition = field(word, 0, 4);
        branch(instruction, condition >= ALWAYS ? FLOW_JUMP : FLOW_BRANCH, word, 5, 19);
        instruction->is_range_check = condition == HIGHER || condition == LOWER_OR_SAME;
    } else if (is(word, 0x7e000000, 0x34000000)) { /* cbz, cbnz */
        branch(instruction, FLOW_BRANCH, word, 5, 19);
    } else if (is(word, 0x7e000000, 0x36000000)) { /* tbz, tbnz */
        branch(instruction, FLOW_BRANCH, word, 5, 14);
    } else if (is(word, 0xfe1f0000, 0xd61f0000)) {
        decode_register_branch(word, instruction);
    } else if (is(word, 0xffe0001f, 0xd4000001)) { /* svc */
        instruction->flow = FLOW_SYSTEM_CALL;
    } else if (word.bits == (uint32_t)NOP) {
        instruction->flow = FLOW_PADDING;
    } else if (is(word, 0xffe00000, 0xd5200000)) { /* mrs */
        spoil(instruction, or_zero(word.rd));
    } else if (!is(word, 0xffe00000, 0xd5000000)) { /* hints, barriers and msr do nothing here */
        instruction->flow = FLOW_STOP;
    }
}

static void decode_immediate(struct word word, struct instruction *instruction)
{
    bool is_wide = field(word, 31, 1);
    bool sets_flags = field(word, 29, 1);
    if (is(word, 0x1f800000, 0x11000000)) { /* add, sub */
        int64_t amount = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
        if (is_wide && !sets_flags)
            instruction_move(instruction, EFFECT_SET, word.rd, word.rn,
                             field(word, 30, 1) ? -amount : amount);
        else if (sets_flags && word.rd == SP)
            instruction_move(instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE, amount);
        else
            spoil(instruction, word.rd);
    } else if (is(word, 0x1f000000, 0x10000000)) { /* adr, adrp */
        int64_t distance = 4 * signed_field(word, 5, 19) + field(word, 29, 2);
        uint64_t address = is_wide ? (word.address & ~UINT64_C(0xfff)) + (uint64_t)(4096 * distance)
                                   : word.address + (uint64_t)distance;
        instruction_move(instruction, EFFECT_SET, or_zero(word.rd), REGISTER_NONE, (int64_t)address);
    } else if (is(word, 0x7fc00000, 0x52800000)) { /* movz, shifted by at most 16 */
        int64_t value = (int64_t)field(word, 5, 16) << (16 * field(word, 21, 1));
        instruction_move(instruction, EFFECT_SET, or_zero(word.rd), REGISTER_NONE, value);
    } else {
        bool may_write_sp = is(word, 0x1f800000, 0x12000000) && field(word, 29, 2) != 3; /* and, orr, eor */
        spoil(instruction, may_write_sp ? word.rd : or_zero(word.rd));
    }
}

static void decode_register(struct word word, struct instruction *instruction)
{
    struct effect effect = {EFFECT_ADD, word.rd, word.rn, .other = or_zero(word.rm)};
    if (is(word, 0xffe0ffe0, 0xaa0003e0)) { /* mov */
        instruction_move(instruction, EFFECT_SET, or_zero(word.rd), or_zero(word.rm), 0);
    } else if (is(word, 0xffe00000, 0x8b200000)) { /* add, extended */
        effect.size = 1 << field(word, 13, 2);
        effect.is_signed = field(word, 15, 1);
        effect.shift = field(word, 10, 3);
        instruction_add(instruction, effect);
    } else if (is(word, 0xffe0e000, 0x8b000000) && word.rd != SP && word.rn != SP) { /* add, shifted */
        effect.shift = field(word, 10, 3);
        instruction_add(instruction, effect);
    } else if (is(word, 0xffe0fc00, 0xcb206000)) { /* sub, of a whole register */
        effect.operation = EFFECT_SUBTRACT;
        instruction_add(instruction, effect);
    } else if (is(word, 0xffe0ffff, 0xeb2063ff)) {
        /* cmp sp, x: a loop that probes a large frame ends when the two are equal. */
        instruction_move(instruction, EFFECT_SET, SP, word.rm, 0);
    } else if (is(word, 0x3fe00000, 0x0b200000)) { /* any other add or sub that may write sp */
        spoil(instruction, word.rd);
    } else if (!is(word, 0x1fe00000, 0x1a400000)) { /* ccmp and ccmn have flags in that field */
        spoil(instruction, or_zero(word.rd));
    }
}

struct access {
    bool is_load;
    bool is_vector;
    bool is_word; /* of a whole general register */
    int64_t offset;
    int64_t write_back;
};

static void transfer(struct instruction *instruction, struct access access, unsigned number, unsigned base)
{
    if (access.is_vector)
        return;
    if (access.is_word && access.is_load)
        instruction_move(instruction, EFFECT_LOAD, or_zero(number), base, access.offset);
    else if (access.is_word)
        instruction_move(instruction, EFFECT_STORE, base, or_zero(number), access.offset);
    else if (access.is_load)
        spoil(instruction, or_zero(number));
}

/* Pairs and single registers share these two bits: 1 adds the offset after the access, and 3 before it. */
static void place(struct access *access, unsigned mode, int64_t offset)
{
    access->offset = mode == 1 ? 0 : offset;
    access->write_back = mode & 1 ? offset : 0;
}

static void transfer_pair(struct word word, struct access *access, struct instruction *instruction)
{
    unsigned width = field(word, 30, 2);
    unsigned size = access->is_vector ? 4U << width : 4U << (width >> 1);
    access->is_load = field(word, 22, 1);
    access->is_word = width == 2;
    place(access, field(word, 23, 2), size * signed_field(word, 15, 7));
    struct access second = *access;
    second.offset += size;
    bool loses_base = access->is_load && word.rd == word.rn; /* then the other must be read first */
    if (loses_base)
        transfer(instruction, second, field(word, 10, 5), word.rn);
    transfer(instruction, *access, word.rd, word.rn);
    if (!loses_base)
        transfer(instruction, second, field(word, 10, 5), word.rn);
}

static void decode_memory(struct word word, struct instruction *instruction)
{
    unsigned width = field(word, 30, 2);
    unsigned kind = field(word, 22, 2); /* store, load, or load with its sign */
    bool is_prefetch = width == 3 && kind == 2;
    struct access access = {.is_load = kind, .is_vector = field(word, 26, 1), .is_word = width == 3};
    if (is(word, 0x3a000000, 0x28000000)) {
        transfer_pair(word, &access, instruction);
    } else if (is(word, 0x3b000000, 0x39000000) && !is_prefetch) { /* with a scaled offset */
        access.offset = (int64_t)field(word, 10, 12) << width;
        transfer(instruction, access, word.rd, word.rn);
    } else if (is(word, 0x3b200000, 0x38000000) && !is_prefetch) { /* with an offset of 9 bits */
        place(&access, field(word, 10, 2), signed_field(word, 12, 9));
        transfer(instruction, access, word.rd, word.rn);
    } else if (is(word, 0x3f200c00, 0x38200800) && kind && !is_prefetch) { /* with an index */
        instruction_add(instruction, (struct effect){EFFECT_INDEX, or_zero(word.rd), word.rn,
                                                     .size = 1 << width, .is_signed = kind > 1});
    } else if (is(word, 0xbe800000, 0x0c800000)) { /* ld1, st1 and their like, which move their base */
        spoil(instruction, word.rn);
    } else if (is(word, 0x3f400000, 0x08400000) ||
               is(word, 0xbf000000, 0x18000000)) { /* exclusive, literal */
        spoil(instruction, or_zero(word.rd));
    }
    instruction->uses_frame = word.rn == SP && field(word, 29, 1); /* a literal has no base */
    if (access.write_back)
        instruction_move(instruction, EFFECT_SET, word.rn, word.rn, access.write_back);
}

static void decode(struct cursor code, uint64_t address, struct instruction *instruction)
{
    struct word word = {.bits = cursor_u32(&code), .address = address};
    word.rd = field(word, 0, 5);
    word.rn = field(word, 5, 5);
    word.rm = field(word, 16, 5);
    *instruction = (struct instruction){.size = 4};
    if (is(word, 0x1c000000, 0x10000000))
        decode_immediate(word, instruction);
    else if (is(word, 0x0a000000, 0x08000000))
        decode_memory(word, instruction);
    else if (is(word, 0x0e000000, 0x0a000000))
        decode_register(word, instruction);
    else if (is(word, 0x1c000000, 0x14000000))
        decode_control(word, instruction);
    else if (is(word, 0xffa0f800, 0x04205000)) /* addvl, addpl: by a length that only the core knows */
        spoil(instruction, word.rd);
    else if (is(word, 0x9e000000, 0) || is(word, 0x1a000000, 0x02000000)) /* udf, and what is unallocated */
        instruction->flow = FLOW_STOP;
}

const struct machine machine_aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .word_bytes = 8,
    .sampled_registers = (UINT64_C(1) << (PC + 1)) - 1,
    .narrow = &machine_arm,
    .from_perf.count = PC + 1,
    .pc = PC,
    .sp = SP,
    .followed = {LR, FP, X19},
    .frame_pointers = 1 << FP,
    .has_frame_records = true,
    .signs_returns = true,
    .has_link_register = true,
    .preserved = (1 << (FP + 1)) - (1 << X19),
    .stack_alignment = 16,
    .from_signal.count = PC + 1,
    .signals = {{139, 128 + 176 + 8}}, /* siginfo, ucontext up to its sigcontext, the fault's address */
    .system_call =
        {.number = X8, .result = X0, .resumes = REGISTER_NONE, .bytes = 4, .exit = 93, .exit_group = 94},
    .has_one_size = true,
    .instruction_alignment = 4,
    .call_sizes = {4},
    .decode = decode,
};
