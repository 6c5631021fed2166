#include "agent/arch/arm_common.h"

#include <elf.h>

#define FOLLOWED_BITS (1 << R7 | 1 << FP | 1 << LR | 1 << PC)

static void note_jump(const struct arm_decoding *at, unsigned to, bool returns)
{
    if (to != PC)
        return;
    at->instruction->flow = returns ? FLOW_RETURN : FLOW_INDIRECT_JUMP;
    at->instruction->through = PC;
}

/* A read of the pc is a constant. */
static struct effect reading(const struct arm_decoding *at, enum effect_operation operation, unsigned to,
                             unsigned from, int32_t amount)
{
    if (from == PC)
        return (struct effect){operation, to, REGISTER_NONE, .amount = (int64_t)(at->pc & ~3ULL) + amount};
    return (struct effect){operation, to, from, .amount = amount};
}

void arm_spoil(const struct arm_decoding *at, unsigned to)
{
    at->instruction->spoilt |= register_bit(to);
    note_jump(at, to, false);
}

void arm_move(const struct arm_decoding *at, unsigned to, unsigned from, int32_t amount)
{
    instruction_add(at->instruction, reading(at, EFFECT_SET, to, from, amount));
    note_jump(at, to, from == LR && !amount);
}

void arm_add(const struct arm_decoding *at, unsigned to, unsigned from, unsigned other, unsigned shift)
{
    if (from == PC || other == PC)
        instruction_move(at->instruction, EFFECT_SET, SCRATCH, REGISTER_NONE, (int64_t)at->pc);
    instruction_add(at->instruction, (struct effect){EFFECT_ADD, to, from == PC ? SCRATCH : from,
                                                     other == PC ? SCRATCH : other, .shift = shift});
    note_jump(at, to, false);
}

void arm_load_entry(const struct arm_decoding *at, unsigned to, unsigned base, unsigned size)
{
    bool is_here = base == PC;
    instruction_add(at->instruction, (struct effect){EFFECT_INDEX, to, is_here ? REGISTER_NONE : base,
                                                     .size = size, .amount = is_here ? (int64_t)at->pc : 0});
    note_jump(at, to, false);
}

static void transfer_word(const struct arm_decoding *at, const struct arm_access *access, unsigned number,
                          int32_t offset)
{
    if (access->is_load)
        instruction_add(at->instruction, reading(at, EFFECT_LOAD, number, access->base, offset));
    else if (access->base != PC)
        instruction_move(at->instruction, EFFECT_STORE, access->base, number, offset);
    if (access->is_load)
        note_jump(at, number, access->base == SP);
}

static void finish_transfer(const struct arm_decoding *at, const struct arm_access *access, int32_t move)
{
    bool on_stack = access->base == SP;
    if (access->writes_back && access->base != PC)
        instruction_move(at->instruction, EFFECT_SET, access->base, access->base, move);
    at->instruction->uses_frame = on_stack && !access->writes_back;
    at->instruction->restores = on_stack && access->is_load;
}

void arm_transfer(const struct arm_decoding *at, struct arm_access access)
{
    int32_t offset = access.is_before ? access.offset : 0;
    bool loses_base = access.first == access.base;             /* then the other must be read first */
    if (!access.words && access.is_load && access.first != PC) /* or it only preloads */
        arm_spoil(at, access.first);
    if (access.words == 2 && loses_base)
        transfer_word(at, &access, access.second, offset + 4);
    if (access.words)
        transfer_word(at, &access, access.first, offset);
    if (access.words == 2 && !loses_base)
        transfer_word(at, &access, access.second, offset + 4);
    finish_transfer(at, &access, access.offset);
}

void arm_transfer_many(const struct arm_decoding *at, struct arm_access access, bool ascends)
{
    unsigned list = (unsigned)access.offset;
    int32_t bytes = 4 * __builtin_popcount(list);
    int32_t lowest = (ascends ? 0 : -bytes) + (ascends == access.is_before ? 4 : 0);
    unsigned exact = list & FOLLOWED_BITS & ~(1U << access.base);
    for (unsigned rest = exact; rest; rest &= rest - 1)
        transfer_word(at, &access, (unsigned)__builtin_ctz(rest),
                      lowest + 4 * __builtin_popcount(list & ((rest & -rest) - 1)));
    if (access.is_load)
        at->instruction->spoilt |= list & ~exact;
    finish_transfer(at, &access, ascends ? bytes : -bytes);
    if (!list || access.base == PC)
        at->instruction->flow = FLOW_STOP;
}

void arm_switch(const struct arm_decoding *at, unsigned base, unsigned size, unsigned shift)
{
    arm_load_entry(at, PC, base, size);
    instruction_move(at->instruction, EFFECT_SET, SCRATCH, REGISTER_NONE, (int64_t)at->pc);
    instruction_add(at->instruction, (struct effect){EFFECT_ADD, PC, SCRATCH, PC, .shift = shift});
}

/* A linker's way from Thumb to Arm is through the pc. */
void arm_exchange(const struct arm_decoding *at, unsigned through)
{
    if (through == PC) /* a tail call, which is what a jump to a loaded address is taken for */
        arm_transfer(at, (struct arm_access){true, 1, PC, .base = PC});
    else
        arm_move(at, PC, through, 0);
}

void arm_branch(const struct arm_decoding *at, unsigned condition, int32_t distance)
{
    at->instruction->flow = condition == ALWAYS ? FLOW_JUMP : FLOW_BRANCH;
    at->instruction->target = at->pc + (uint64_t)(int64_t)distance;
    at->instruction->is_range_check = condition == HIGHER || condition == LOWER_OR_SAME;
}

void arm_coprocessor(const struct arm_decoding *at)
{
    unsigned base = arm_register(at, 16);
    unsigned number = arm_register(at, 12);
    bool reads = arm_field(at, 20, 1);
    int32_t bytes = 4 * (int32_t)arm_field(at, 0, 8);
    if (arm_is(at, 0x0fe00000, 0x0c400000)) { /* mcrr, mrrc, and vmov of two registers */
        at->instruction->spoilt |= reads ? register_bit(number) | register_bit(base) : 0;
    } else if (arm_is(at, 0x0e000000, 0x0c000000)) { /* vpush, vpop and the other loads and stores */
        struct arm_access access = {reads, .base = base, .writes_back = arm_field(at, 21, 1)};
        finish_transfer(at, &access, arm_field(at, 23, 1) ? bytes : -bytes);
    } else if (arm_is(at, 0x0f100010, 0x0e100010) && number != PC) { /* mrc, and vmov of one */
        arm_spoil(at, number);
    }
}

#define NONE REGISTER_NONE
/* A 64-bit kernel has the pc in a later position. */
/* clang-format off */
static const uint8_t from_perf[] = {
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, FP, IP, SP, LR, PC,
    NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, PC,
};

#define BOTH_SETS                                                                                            \
    .elf_machine = EM_ARM, .word_bytes = 4, .thumb = &machine_thumb,                                         \
    .sampled_registers = 0xffff, .from_perf = {from_perf, COUNT_OF(from_perf)},                              \
    .pc = PC, .sp = SP, .followed = {LR, FP, R7}, .frame_pointers = 1 << FP | 1 << R7,                       \
    .has_link_register = true, .preserved = 0xff0, .stack_alignment = 8,                                     \
    .signals = {{119, 32}, {173, 128 + 32}}, .from_signal = {from_perf, PC + 1}

#define SYSTEM_CALL(size) {.number = R7, .result = R0, .resumes = NONE, .bytes = (size), .exit = 1, .exit_group = 248}

const struct machine machine_arm = {
    "arm", BOTH_SETS, .system_call = SYSTEM_CALL(4),
    .instruction_alignment = 4, .has_one_size = true, .call_sizes = {4, 8}, .decode = arm_decode,
};

const struct machine machine_thumb = {
    "thumb", BOTH_SETS, .system_call = SYSTEM_CALL(2),
    .instruction_alignment = 2, .call_sizes = {4, 2}, .decode = thumb_decode,
};
/* clang-format on */
