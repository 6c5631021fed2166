#include "agent/files/rows/exidx.h"

#define IS_COMPACT 0x80000000U

enum {
    CANNOT_UNWIND = 1,
    WORDS_MAX = 8,
    FINISH = 0xb0,
};

/* The virtual stack pointer, and where each followed register was popped from, both from one register. */
struct unwinding {
    const struct machine *machine;
    struct cursor code;
    unsigned base;
    int32_t offset;
    int32_t slots[FOLLOWED];
    unsigned popped; /* a bit for each of those */
};

static void pop(struct unwinding *unwinding, unsigned list)
{
    const struct machine *machine = unwinding->machine;
    unwinding->code.failed |= !list || list >> machine->sp & 1;
    for (; list; list &= list - 1, unwinding->offset += 4) {
        unsigned number = (unsigned)__builtin_ctz(list);
        for (size_t i = 0; i < FOLLOWED; i++) {
            if (number == machine->followed[i] || (i == FOLLOWED_RETURN && number == machine->pc)) {
                unwinding->slots[i] = unwinding->offset;
                unwinding->popped |= 1U << i;
            }
        }
    }
}

static void execute(struct unwinding *unwinding, uint8_t operation)
{
    struct cursor *code = &unwinding->code;
    switch (operation) {
    case 0x00 ... 0x7f:
        unwinding->offset += (operation & 0x40 ? -4 : 4) * ((operation & 0x3f) + 1);
        return;
    case 0x80 ... 0x8f:
        pop(unwinding, (operation & 15U) << 12 | (unsigned)cursor_u8(code) << 4);
        return;
    case 0x90 ... 0x9c:
        code->failed |= unwinding->popped;
        unwinding->base = operation & 15;
        unwinding->offset = 0;
        return;
    case 0xa0 ... 0xaf:
        pop(unwinding, ((2U << (operation & 7)) - 1) << 4 | (operation & 8U) << 11);
        return;
    case 0xb1:
        pop(unwinding, cursor_u8(code) & 15);
        return;
    case 0xb2:
        unwinding->offset += 0x204 + 4 * (int32_t)(cursor_leb(code, false) & 0x1fffff);
        return;
    case 0xb3: /* the rest pop floating-point registers; the older form has one more word */
    case 0xc8 ... 0xc9:
        unwinding->offset += 8 * ((cursor_u8(code) & 15) + 1) + (operation == 0xb3 ? 4 : 0);
        return;
    case 0xb8 ... 0xbf:
    case 0xd0 ... 0xd7:
        unwinding->offset += 8 * ((operation & 7) + 1) + (operation < 0xc0 ? 4 : 0);
        return;
    default:
        code->failed = true;
    }
}

/* Gives the bytes of the instructions, in order. `word` is the index's own, and lies at the address. */
static struct cursor gather(struct code_reader *code, uint64_t address, uint64_t word,
                            uint32_t words[WORDS_MAX])
{
    size_t skipped = 1;
    size_t count = 1;
    if (!(word & IS_COMPACT)) {
        address += (uint64_t)table_self_relative((uint32_t)word);
        if (!code_read_number(code, address, 4, false, &word))
            return (struct cursor){.failed = true};
        if (!(word & IS_COMPACT)) /* a personality routine; gcc's and clang's have the instructions next */
            count += code_read_number(code, address += 4, 4, false, &word) ? word >> 24 : WORDS_MAX;
        else if (word >> 24 & 15)
            count += word >> 16 & 0xff, skipped++;
    }
    words[0] = __builtin_bswap32((uint32_t)word);
    for (size_t i = 1; i < count; i++) {
        if (i == WORDS_MAX || !code_read_number(code, address + 4 * i, 4, false, &word))
            return (struct cursor){.failed = true};
        words[i] = __builtin_bswap32((uint32_t)word);
    }
    return cursor_over((const uint8_t *)words + skipped, 4 * count - skipped);
}

bool exidx_find(const struct sorted_index *index, uint32_t pivots[TABLE_PIVOTS], struct code_reader *code,
                uint64_t pc, struct unwind_row *row)
{
    const struct machine *machine = code->reader->machine;
    struct found_pair found;
    uint32_t words[WORDS_MAX];
    if (!index->count || table_reader_search(code->reader, index, pivots, pc, &found) < 0 ||
        found.value == CANNOT_UNWIND)
        return false;
    struct unwinding unwinding = {
        machine, gather(code, index->base + 8 * (uint64_t)found.position + 4, (uint32_t)found.value, words),
        .base = machine->sp};
    for (uint8_t operation;
         unwinding.code.left && !unwinding.code.failed && (operation = cursor_u8(&unwinding.code)) != FINISH;)
        execute(&unwinding, operation);
    *row = (struct unwind_row){.cfa = rule_make(RULE_VALUE, unwinding.base, (uint64_t)unwinding.offset)};
    for (size_t i = 0; i < FOLLOWED; i++)
        if (unwinding.popped >> i & 1)
            row->followed[i] =
                rule_make(RULE_SAVED, REGISTER_CFA, (uint64_t)(unwinding.slots[i] - unwinding.offset));
    return !unwinding.code.failed && unwinding.popped >> FOLLOWED_RETURN & 1;
}
