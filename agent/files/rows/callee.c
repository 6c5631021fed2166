/* It follows only the depth of the stack. A way that runs on from the function's last call, into other code,
 * meets a return at the wrong depth. */
#include "agent/files/rows/callee.h"

enum {
    INSTRUCTIONS_MAX = 600,
    WAYS_MAX = 96,
};

struct survey {
    struct code_reader *code;
    uint64_t entry;
    struct {
        int32_t distance; /* from the entry */
        int32_t depth;
    } ways[WAYS_MAX];
    size_t count;
    unsigned instructions;
    bool is_partial;
    bool went_astray;
    bool lost_track;
};

static void add_way(struct survey *survey, uint64_t address, int64_t depth)
{
    int32_t distance = (int32_t)(address - survey->entry);
    for (size_t i = 0; i < survey->count; i++)
        if (survey->ways[i].distance == distance && survey->ways[i].depth == depth)
            return;
    survey->is_partial |= survey->count == WAYS_MAX;
    if (survey->count < WAYS_MAX) {
        survey->ways[survey->count].distance = distance;
        survey->ways[survey->count++].depth = (int32_t)depth;
    }
}

/* False if the instruction sets the stack pointer to something unknown. */
static bool deepen(const struct instruction *instruction, unsigned sp, int64_t *depth)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->to != sp || effect->operation == EFFECT_STORE)
            continue;
        if (effect->operation != EFFECT_SET || effect->from != sp)
            return false;
        *depth -= effect->amount;
    }
    return !(instruction->spoilt & register_bit(sp));
}

static bool leads_to_return(struct survey *survey, uint64_t address, int64_t depth)
{
    struct instruction instruction = {0};
    while (instruction_goes_on(&instruction) && survey->instructions++ < INSTRUCTIONS_MAX) {
        code_read(survey->code, address += instruction.size, &instruction);
        if (instruction.optional_bytes)
            add_way(survey, address + instruction.optional_bytes, depth);
        if (instruction.flow == FLOW_RETURN) {
            if (survey->code->reader->machine->has_link_register) /* then it may pop as it returns */
                deepen(&instruction, survey->code->reader->machine->sp, &depth);
            survey->went_astray |= depth != 0;
            return !depth;
        }
        if (instruction.flow == FLOW_INDIRECT_JUMP ||
            !deepen(&instruction, survey->code->reader->machine->sp, &depth)) {
            survey->lost_track = true;
            return false;
        }
        if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
            add_way(survey, instruction.target, depth);
    }
    survey->is_partial |= instruction_goes_on(&instruction) || !survey->code->allowance;
    return false;
}

enum callee_fate callee_fate(struct code_reader *code, uint64_t entry)
{
    struct survey survey = {.code = code, .entry = entry, .count = 1};
    if (!entry)
        return CALLEE_MAY_RETURN;
    for (size_t i = 0; i < survey.count; i++)
        if (leads_to_return(&survey, entry + (uint64_t)(int64_t)survey.ways[i].distance,
                            survey.ways[i].depth))
            return CALLEE_RETURNS;
    bool saw_enough = !survey.is_partial || survey.went_astray;
    return saw_enough && !survey.lost_track ? CALLEE_NEVER_RETURNS : CALLEE_MAY_RETURN;
}
