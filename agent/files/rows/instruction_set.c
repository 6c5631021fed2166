/* It follows the code as if it were Arm's, and adds up how much likelier each word is as that than as Thumb.
 */
#include "agent/files/rows/instruction_set.h"

enum {
    WORDS_AHEAD = 16,
    WORDS_BEHIND = 3,
    STRONG = 8,
    LEANING = 3,
    CERTAIN = 40,
    REACH_BYTES = 3072, /* from a load to its constant */
    REACH_COST = 96,    /* a look so far back takes as long as reading this many instructions */
};

/* In bits, as counted in Debian 12's glibc for armel and armhf: by the condition; where that is "always", by
 * the group that follows; and by the field that mostly names the destination. */
static const int8_t by_condition[] = {-1, 1, -4, -3, -9, -7, -11, -9, -3, -3, -3, -4, 0, -4, 0, -9};
static const int8_t by_group[] = {4, 10, 10, 12, 2, 8, -8, 1, 1, 0, 4, 3, -2, -1, -6, 2};
static const int8_t by_destination[] = {5, 2, 0, 4, -2, 1, -2, 2, 4, -2, 2, -2, 6, -2, -3, -1};

/* A run of these is the same in Thumb, two bytes on. So only one that borders on the pc tells anything. */
static bool is_floating(uint32_t word)
{
    return word >> 24 >= 0xec && word >> 24 <= 0xee && (word & 0xe00) == 0xa00;
}

static int weigh(uint32_t word)
{
    bool is_vector = word >> 25 == 0x79 || word >> 24 == 0xf4 || word >> 24 == 0xf5; /* or a preload */
    if (is_vector || is_floating(word))
        return 0;
    return (word >> 28 == 14 ? by_group[word >> 24 & 15] : by_condition[word >> 28]) +
           by_destination[word >> 12 & 15];
}

/* What Arm code leaves a function by: bx, mov, pop, and the loads of a switch and of a PLT. */
static bool is_usual_exit(uint32_t word)
{
    static const uint16_t tops[] = {0x12f, 0x1a0, 0x8bd, 0x49d, 0x79f, 0x5bc, 0x08f};
    bool pops_stack_pointer = (word & 0x0fff2000) == 0x08bd2000;
    for (size_t i = 0; i < COUNT_OF(tops); i++)
        if ((word >> 16 & 0xfff) == tops[i])
            return !pops_stack_pointer;
    return false;
}

static int weigh_ahead(struct code_reader *code, uint64_t address)
{
    int odds = 0;
    uint64_t word;
    for (int i = 0; i < WORDS_AHEAD && odds < CERTAIN && code_read_number(code, address, 4, false, &word);
         i++) {
        struct instruction instruction;
        code_read(code, address, &instruction);
        bool has_target = instruction.target != 0;
        if (instruction.flow == FLOW_STOP ||
            (has_target && !segments_find(code->segments, instruction.target, true)))
            return odds - (word >> 20 == 0xe7f ? 0 : STRONG);
        if (instruction.flow == FLOW_CALL && word >> 28 == 14)
            return odds + STRONG;
        if (!instruction_goes_on(&instruction) && !has_target)
            return odds + (is_usual_exit((uint32_t)word) ? STRONG : -STRONG);
        odds += has_target ? 1 : weigh((uint32_t)word);
        address = instruction.flow == FLOW_JUMP ? instruction.target : address + 4;
    }
    return odds;
}

bool instruction_set_is_thumb(struct code_reader *code, uint64_t address, bool leans_to_thumb)
{
    if (address % 4)
        return true;
    int odds = weigh_ahead(code, address) + (leans_to_thumb ? -LEANING : LEANING);
    uint64_t word;
    if (code_read_number(code, address, 4, false, &word) && is_floating((uint32_t)word))
        odds += STRONG / 2;
    if (code_read_number(code, address - 4, 4, false, &word) && is_floating((uint32_t)word))
        odds += STRONG;
    /* What lies behind may be data, or another function. */
    for (uint64_t i = 1; i <= WORDS_BEHIND && odds > -STRONG && odds < 2 * STRONG &&
                         code_read_number(code, address - 4 * i, 4, false, &word) && word >> 21;
         i++)
        odds += weigh((uint32_t)word);
    return odds <= 0;
}

/* Rules out nearly every instruction by one of its bytes. */
static bool may_load(const uint8_t *bytes, bool is_thumb)
{
    return is_thumb ? (bytes[1] & 0xf8) == 0x48 || (bytes[0] & 0xbf) == 0x9f : (bytes[2] & 0xbf) == 0x9f;
}

/* Whether an instruction loads the word at that distance from the pc, by ldr or vldr. */
static bool loads(uint32_t bytes, uint32_t distance, bool is_thumb)
{
    if (is_thumb && (bytes & 0xf800) == 0x4800)
        return distance == 4 * (bytes & 0xff);
    uint32_t bits = is_thumb ? bytes << 16 | bytes >> 16 : bytes;
    if (is_thumb ? bits >> 16 == 0xf8df : (bits & 0x0fff0000) == 0x059f0000)
        return distance == (bits & 0xfff);
    return (bits & 0x0fbf0e00) == 0x0d9f0a00 && distance - 4 * (bits & 0xff) <= (bits >> 6 & 4);
}

bool instruction_set_is_pool(struct code_reader *code, uint64_t address, bool follows_constant)
{
    const struct elf_segment *segment = segments_find(code->segments, address, true);
    size_t step = code->reader->machine->instruction_alignment;
    for (struct instruction first; address % 8; address += first.size) {
        code_read(code, address, &first);
        if (first.flow != FLOW_PADDING)
            break;
    }
    /* Most constants have a top byte of all zeros or all ones, and so has the first half of most doubles. */
    uint64_t word;
    if (!segment || address % 4 || !code_read_number(code, address, 4, false, &word) ||
        (!follows_constant && (uint8_t)((word >> 24) + 1) > 1))
        return false;
    code->allowance -= LESSER(code->allowance, REACH_COST);
    size_t reach = LESSER(address - segment->address, REACH_BYTES);
    struct cursor before =
        table_reader_view(code->reader, segment_offset(segment, address) - reach, reach + 4);
    for (size_t back = step; back <= reach && before.left == reach + 4; back += step) {
        uint32_t bytes;
        if (!may_load(before.at + reach - back, step == 2))
            continue;
        memcpy(&bytes, before.at + reach - back, sizeof(bytes));
        if (loads(bytes, (uint32_t)(round_up(back, 4) - 2 * step), step == 2))
            return true;
    }
    return false;
}
