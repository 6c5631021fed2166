#include "agent/files/symbols/code_extent.h"

#include "agent/arch/machine.h"

#define NO_GAP UINT32_MAX

enum {
    EXTENT_BYTES_MAX = 16384,
    DECODED_MAX = 1 << 20,
};

struct sweep {
    uint32_t at;
    uint32_t limit;
    uint32_t extent;
    bool is_reached;
    uint32_t gap_start; /* of the first code that nothing has led to, or NO_GAP */
    uint32_t last_target;
    uint8_t is_target[EXTENT_BYTES_MAX / 8];
};

/* Code that nothing leads to is passed over while a branch is known to lead beyond it. It counts only if
 * later code leads back to it, as to the top of a loop. So a tail call over other functions takes in none of
 * them. */
static void step(struct sweep *sweep, const struct instruction *instruction, bool calls_return)
{
    uint32_t at = sweep->at;
    sweep->at += instruction->size;
    if (!sweep->is_reached && !(sweep->is_target[at / 8] & 1 << at % 8)) {
        if (instruction->flow != FLOW_PADDING && instruction->flow != FLOW_STOP)
            sweep->gap_start = LESSER(sweep->gap_start, at);
        return;
    }
    if (sweep->gap_start == NO_GAP)
        sweep->extent = LESSER(sweep->at, sweep->limit);
    sweep->is_reached = instruction_goes_on(instruction) && (calls_return || instruction->flow != FLOW_CALL);
    bool has_target = instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP;
    if (!has_target || instruction->target >= sweep->limit)
        return;
    uint32_t target = (uint32_t)instruction->target;
    sweep->is_target[target / 8] |= 1 << target % 8;
    sweep->last_target = GREATER(sweep->last_target, target);
    if (target == sweep->gap_start) {
        sweep->at = target;
        sweep->gap_start = NO_GAP;
    }
}

uint32_t code_extent_measure(struct elf_symbols *symbols, struct elf_range range, uint32_t *decoded)
{
    const struct machine *machine = machine_of_elf(symbols->file->machine);
    if (!machine)
        return 0;
    machine = symbols->is_thumb ? machine->thumb : machine;
    struct sweep sweep = {
        .limit = (uint32_t)LESSER(range.size, EXTENT_BYTES_MAX), .is_reached = true, .gap_start = NO_GAP};
    for (; *decoded < DECODED_MAX && sweep.at < sweep.limit &&
           (sweep.is_reached || sweep.at <= sweep.last_target);
         ++*decoded) {
        struct instruction instruction;
        machine->decode(elf_symbols_view(symbols, range.offset + sweep.at, INSTRUCTION_BYTES_MAX), sweep.at,
                        &instruction);
        /* Another function may follow a call that never returns. Only a whole table is sure to name that one.
         */
        step(&sweep, &instruction, symbols->has_local_functions);
    }
    return sweep.extent;
}
