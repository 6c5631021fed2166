#include "agent/files/rows/code_rows.h"

enum {
    ANY_COST = UINT16_MAX / 2,
    PROLOGUE_INSTRUCTIONS_MAX = 48,
    FUNCTION_BYTES_MAX = 48 << 10,
    /* A function may have several prologues, and after these the search is in its neighbours. */
    PROLOGUES_MAX = 3,
    ODD_PROLOGUES_MAX = 2,
    LONG_SEARCH_INSTRUCTIONS = 1000,
    SECOND_OPINION_INSTRUCTIONS = 8000, /* to find a prologue that outranks a return */
    SPAN_INSTRUCTIONS_MAX = 64,
};

enum prologue {
    PROLOGUE_NONE,
    PROLOGUE_ODD, /* it leaves the stack unaligned for its first call, as the pushing of arguments seems to */
    PROLOGUE_SURE,
};

/* The search back from one place. */
struct look_back {
    struct code_search *search;
    struct code_reader *code;
    struct code_place place;
    struct unwind_row *row; /* the best so far */
    bool found;
    bool has_exit; /* so no guess can better it */
    bool needs_own_run;
    bool may_be_frameless;
    unsigned runs;
    unsigned prologues[PROLOGUE_SURE + 1];
};

static void search_from(struct code_search *search, struct code_reader *code, struct code_place origin,
                        struct code_place goal, bool needs_exit, unsigned cost_max)
{
    code_search_run(search, code,
                    (struct search_request){origin.address, origin.call, goal.address, goal.call != NULL,
                                            needs_exit, (uint16_t)cost_max});
}

static bool find_by_return(struct code_search *search, struct code_reader *code, struct code_place origin,
                           struct code_place goal, unsigned cost_max, struct unwind_row *row)
{
    struct unwind_row found;
    search_from(search, code, origin, goal, true, cost_max);
    if (!search->found_goal || !search->found_exit ||
        !code_search_agrees(search, &search->at_goal, search->exit.cfa, !goal.call) ||
        !frame_state_row(&search->at_goal.state, code->reader->machine, &search->exit, &found))
        return false;
    *row = found;
    row->basis = search->exit_basis;
    return true;
}

/* Takes the last search's origin for a function's entry. Returns whether the calls on the way bear that out.
 */
static bool find_by_entry(struct look_back *look, bool is_prologue)
{
    const struct machine *machine = look->code->reader->machine;
    struct code_search *search = look->search;
    struct frame_state entry;
    struct frame_exit exit;
    struct unwind_row found;
    frame_state_start(&entry);
    if (!search->found_goal || !frame_state_exit(&entry, machine, REGISTER_NONE, &exit) ||
        !frame_state_row(&search->at_goal.state, machine, &exit, &found))
        return false;
    bool is_sure = is_prologue && code_search_agrees(search, &search->at_goal, exit.cfa, !look->place.call);
    if (!is_sure && look->has_exit)
        return false;
    *look->row = found;
    look->row->basis = is_sure ? BASIS_ENTRY : BASIS_GUESS;
    look->found = true;
    return is_sure;
}

/* A constant, or a word from memory: an argument or a marker, but nothing that a prologue saves. */
static bool pushes_data(const struct instruction *instruction, const struct machine *machine)
{
    const struct effect *first = instruction->effects;
    return instruction->effect_count > 1 && first->operation == EFFECT_STORE && first->to == machine->sp &&
           first->from == REGISTER_NONE && !machine->has_link_register;
}

static enum prologue prologue_at(struct code_reader *code, uint64_t address)
{
    const struct machine *machine = code->reader->machine;
    struct frame_state state;
    struct instruction instruction = {0};
    bool is_lowered = false;
    bool saves_link = false;
    frame_state_start(&state);
    const struct value *sp = &state.registers[machine->sp];
    for (int i = 0; i < PROLOGUE_INSTRUCTIONS_MAX && instruction.flow < FLOW_CALL; i++) {
        code_read(code, address += instruction.size, &instruction);
        frame_state_apply(&state, machine, &instruction);
        bool rises = sp->offset > 0;
        if (!is_lowered && sp->base == machine->sp && (rises || pushes_data(&instruction, machine)))
            return PROLOGUE_NONE;
        bool is_realigned = sp->base >= REGISTERS && state.slot_count;
        is_lowered |= is_realigned || (sp->base == machine->sp && sp->offset < 0);
        for (size_t slot = 0; slot < state.slot_count; slot++)
            saves_link |= state.slots[slot].content.base == machine->followed[FOLLOWED_RETURN];
    }
    /* On 32-bit Arm a run may start at any step that lowers the stack, and only the first saves the link
     * register. */
    if (!is_lowered || (machine->thumb && !saves_link))
        return PROLOGUE_NONE;
    int32_t depth = (machine->has_link_register ? 0 : machine->word_bytes) - sp->offset;
    bool is_odd =
        instruction.flow == FLOW_CALL && sp->base == machine->sp && depth % machine->stack_alignment;
    return is_odd ? PROLOGUE_ODD : PROLOGUE_SURE;
}

/* The run that the place is in shows what comes before it: an epilogue before a tail call, or the address of
 * a jump table. If it follows a call, it is either within a frame, or the start of the next function. */
static bool try_own_run(struct look_back *look, uint64_t start, bool follows_call)
{
    struct instruction call = {.flow = FLOW_CALL};
    struct code_place origin = {start, NULL};
    if (find_by_return(look->search, look->code, origin, look->place, ANY_COST, look->row))
        return true;
    origin.call = &call;
    return follows_call && !look->search->is_partial &&
           find_by_return(look->search, look->code, origin, look->place, ANY_COST, look->row);
}

/* Code that shows no sign of a frame may be a whole function without one. */
static void try_own_block(struct look_back *look, uint64_t start)
{
    struct code_search *search = look->search;
    search_from(search, look->code, (struct code_place){start, NULL}, look->place, true, ANY_COST);
    bool lost_link = look->code->reader->machine->has_link_register && search->passed_calls;
    if (!search->has_frame && !search->is_partial && !lost_link)
        find_by_entry(look, false);
}

/* Returns whether the search is over. */
static bool try_run(struct look_back *look, uint64_t start, bool follows_call)
{
    if (look->needs_own_run && try_own_run(look, start, follows_call))
        return look->found = true;
    if (look->may_be_frameless && (look->runs == 0 || !follows_call))
        try_own_block(look, start);
    look->runs++;
    look->needs_own_run = false;
    look->may_be_frameless &= follows_call;
    enum prologue prologue = prologue_at(look->code, start);
    if (prologue == PROLOGUE_NONE ||
        (look->prologues[prologue]++ >= ODD_PROLOGUES_MAX && prologue == PROLOGUE_ODD))
        return false;
    search_from(look->search, look->code, (struct code_place){start, NULL}, look->place, false, ANY_COST);
    return find_by_entry(look, prologue == PROLOGUE_SURE) || look->prologues[PROLOGUE_SURE] == PROLOGUES_MAX;
}

static bool find(struct code_search *search, struct code_reader *code, struct code_place place,
                 struct unwind_row *row)
{
    struct look_back look = {.search = search, .code = code, .place = place, .row = row};
    /* A way into the next function can pass for one with an unaligned call, so a prologue outranks that. */
    look.found = look.has_exit = find_by_return(search, code, place, place, ANY_COST, row);
    if (look.found && !search->is_unaligned)
        return true;
    if (look.has_exit)
        code->allowance = LESSER(code->allowance, SECOND_OPINION_INSTRUCTIONS);
    bool lost_link = code->reader->machine->has_link_register && search->passed_calls;
    look.needs_own_run = !look.found && search->met_indirect_jump;
    look.may_be_frameless = !look.found && !search->has_frame && !lost_link;
    struct run_start starts[RUN_WINDOW_BYTES];
    uint64_t end = place.call ? place.address : place.address + 1;
    for (size_t passed = 0; passed < FUNCTION_BYTES_MAX && code->allowance; passed += RUN_WINDOW_BYTES) {
        struct row_span window = {end - LESSER(end, RUN_WINDOW_BYTES), end};
        for (size_t i = code_list_runs(code, window, starts); i--;)
            if (try_run(&look, window.start + starts[i].distance, starts[i].follows_call))
                return look.found;
        end = window.start;
    }
    return look.has_exit || (look.found && code->allowance);
}

bool code_rows_find(struct code_search *search, struct code_reader *code, struct code_place place,
                    struct unwind_row *row)
{
    uint32_t allowance = code->allowance;
    if (!find(search, code, place, row))
        return false;
    if (place.call && row->basis != BASIS_GUESS && allowance - code->allowance > LONG_SEARCH_INSTRUCTIONS) {
        struct waypoints *waypoints = search->waypoints;
        size_t at = waypoints->next++ % COUNT_OF(waypoints->addresses);
        waypoints->addresses[at] = place.address;
        waypoints->rows[at] = *row;
    }
    return true;
}

bool code_rows_find_ahead(struct code_search *search, struct code_reader *code, uint64_t address,
                          unsigned cost_max, struct unwind_row *row)
{
    struct code_place place = {address, NULL};
    return find_by_return(search, code, place, place, cost_max, row);
}

static uint64_t registers_read_by(const struct unwind_row *row, const struct machine *machine)
{
    uint64_t read = register_bit(machine->sp) | register_bit(row->cfa.base);
    for (size_t i = 0; i < FOLLOWED; i++)
        read |=
            register_bit(row->followed[i].kind == RULE_SAME ? machine->followed[i] : row->followed[i].base);
    return read & ~register_bit(REGISTER_NONE);
}

static bool keeps_row(const struct instruction *instruction, const struct machine *machine, uint64_t read)
{
    uint64_t changed = instruction->spoilt;
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        bool saves = effect->operation == EFFECT_STORE && effect->to == machine->sp &&
                     memchr(machine->followed, effect->from, FOLLOWED);
        bool restores = effect->operation == EFFECT_LOAD && effect->from == machine->sp &&
                        memchr(machine->followed, effect->to, FOLLOWED);
        if (saves || restores)
            return false;
        changed |= effect->operation == EFFECT_STORE ? 0 : register_bit(effect->to);
    }
    return instruction->flow <= FLOW_BRANCH && !instruction->optional_bytes && !(changed & read);
}

struct row_span code_rows_span(struct code_reader *code, uint64_t address, const struct unwind_row *row)
{
    const struct machine *machine = code->reader->machine;
    uint64_t read = registers_read_by(row, machine);
    struct row_span span = {address, address};
    struct instruction instruction;
    for (int i = 0; i < SPAN_INSTRUCTIONS_MAX; i++, span.end += instruction.size) {
        code_read(code, span.end, &instruction);
        if (!keeps_row(&instruction, machine, read) ||
            (instruction.flow == FLOW_PADDING && row->basis != BASIS_RETURN))
            break;
    }
    span.end++;
    /* Only instructions of one size can be read backwards. */
    for (int i = 0; i < SPAN_INSTRUCTIONS_MAX && machine->has_one_size; i++) {
        code_read(code, span.start - machine->instruction_alignment, &instruction);
        if (!keeps_row(&instruction, machine, read))
            break;
        span.start -= machine->instruction_alignment;
    }
    return span;
}
