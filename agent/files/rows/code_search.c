#include "agent/files/rows/code_search.h"

#include <stdlib.h>

#include "agent/files/rows/instruction_set.h"
#include "common/hash.h"

enum {
    INSTRUCTIONS_MAX = 16000, /* in one search */
    CASES_MAX = 512,
    CHECK_AGE_MAX = 12,  /* from a range check to the jump that it guards */
    ALIKE_CALLS_MAX = 8, /* more at one depth are not noted */
    NEAR_BYTES = 2048,
    /* What makes a way less sure. */
    CALL_COST = 1,
    FAR_CALL_COST =
        4, /* cold parts come first in a file, and there such a call runs into another function's */
    KEPT_ARGUMENTS_COST = 8,
    DROP_INSTRUCTIONS_MAX = 6,
    TABLE_COST = 1,
    NEXT_CASE_COST = 12, /* so that an interpreter's cases do not all wait at once */
    NEIGHBOUR_COST = 2,
};

static const struct machine *machine_of(const struct code_search *search)
{
    return search->code->reader->machine;
}

/* A way that has gone astray must not bar the right one from an address, so the frame's shape counts too. */
static uint32_t *place_of(struct code_search *search, const struct way *way, uint32_t *mark)
{
    const struct machine *machine = machine_of(search);
    struct value sp = way->state.registers[machine->sp];
    uint64_t shape = (uint32_t)sp.offset % machine->stack_alignment;
    if (machine->has_link_register)
        shape = shape << 8 | way->state.registers[machine->followed[FOLLOWED_RETURN]].kind;
    uint64_t hash = hash_word(hash_word(0, way->address), shape);
    *mark = (uint32_t)(hash >> 32) << 8 | search->number;
    size_t at = hash % COUNT_OF(search->seen);
    while (search->seen[at] != *mark && (uint8_t)search->seen[at] == search->number)
        at = (at + 1) % COUNT_OF(search->seen);
    return &search->seen[at];
}

static bool is_new(struct code_search *search, const struct way *way)
{
    uint32_t mark;
    uint32_t *place = place_of(search, way, &mark);
    bool is_full = search->seen_count >= COUNT_OF(search->seen) * 7 / 8;
    search->is_partial |= is_full;
    if (*place == mark || is_full)
        return false;
    *place = mark;
    search->seen_count++;
    return true;
}

/* So that another way may come by the same address. */
static void forget(struct code_search *search, const struct way *way)
{
    uint32_t mark;
    uint32_t *place = place_of(search, way, &mark);
    if (*place == mark)
        *place = search->number;
    search->is_partial = true;
}

static void stop_waiting(struct code_search *search, size_t position)
{
    size_t last = --search->waiting_count;
    search->waiting[position] = search->waiting[last];
    search->costs[position] = search->costs[last];
}

static void keep(struct code_search *search, const struct way *way, unsigned cost)
{
    if (search->waiting_count == COUNT_OF(search->waiting)) {
        size_t dearest = 0;
        for (size_t i = 1; i < search->waiting_count; i++)
            dearest = search->costs[i] > search->costs[dearest] ? i : dearest;
        forget(search, &search->waiting[dearest]);
        stop_waiting(search, dearest);
    }
    search->costs[search->waiting_count] = (uint16_t)cost;
    search->waiting[search->waiting_count++] = *way;
}

static void put_off(struct code_search *search, const struct way *way, unsigned cost)
{
    if (cost <= search->request.cost_max && is_new(search, way))
        keep(search, way, cost);
}

static bool note_call(struct code_search *search, struct way *way, uint64_t target)
{
    struct value sp = way->state.registers[machine_of(search)->sp];
    const struct passed_call *last = &search->calls[way->last_call];
    bool is_alike = way->last_call && memcmp(&last->sp, &sp, sizeof(sp)) == 0;
    bool is_full = search->call_count + 1 == COUNT_OF(search->calls);
    if (is_alike && (is_full || last->alike == ALIKE_CALLS_MAX))
        return true;
    search->is_partial |= is_full;
    if (is_full)
        return false;
    search->calls[++search->call_count] =
        (struct passed_call){target, sp, way->last_call, is_alike ? last->alike + 1 : 0, CALLEE_UNREAD};
    way->last_call = (uint16_t)search->call_count;
    return true;
}

static enum callee_fate fate_of(struct code_search *search, struct passed_call *call)
{
    if (call->fate == CALLEE_UNREAD)
        call->fate = callee_fate(search->code, call->target);
    return call->fate;
}

/* gcc leaves the stack unaligned for a callee of the same file that it knows to need no more. With a link
 * register there is no need to read callees: a way into another function ends with that register spent. */
bool code_search_agrees(struct code_search *search, const struct way *way, struct value cfa, bool runs_on)
{
    const struct machine *machine = machine_of(search);
    for (size_t i = way->last_call; i; i = search->calls[i].previous, runs_on = true) {
        struct passed_call *call = &search->calls[i];
        if (runs_on && !machine->has_link_register && fate_of(search, call) == CALLEE_NEVER_RETURNS)
            return false;
        if (call->sp.kind != VALUE_SUM || cfa.kind != VALUE_SUM || call->sp.base != cfa.base)
            continue;
        int64_t depth = (int64_t)cfa.offset - call->sp.offset;
        bool is_unaligned = depth % machine->stack_alignment;
        if (depth <= 0 || (is_unaligned && fate_of(search, call) != CALLEE_RETURNS))
            return false;
        search->is_unaligned |= is_unaligned;
    }
    return true;
}

static bool note_exit(struct code_search *search, const struct way *way, const struct frame_exit *exit,
                      enum row_basis basis)
{
    if (!code_search_agrees(search, way, exit->cfa, true))
        return false;
    if (!search->found_exit) {
        search->exit = *exit;
        search->exit_basis = basis;
    }
    return search->found_exit = true;
}

static bool leave(struct code_search *search, const struct way *way, unsigned through)
{
    struct frame_exit exit;
    return frame_state_exit(&way->state, machine_of(search), through, &exit) &&
           note_exit(search, way, &exit, BASIS_RETURN);
}

static void look_for_waypoint(struct code_search *search, const struct way *way)
{
    const struct waypoints *known = search->waypoints;
    struct frame_exit exit;
    for (size_t i = 0; i < COUNT_OF(known->addresses); i++)
        if (known->addresses[i] == way->address &&
            frame_state_exit_by(&way->state, machine_of(search), &known->rows[i], &exit))
            note_exit(search, way, &exit, known->rows[i].basis);
}

static void note_goal(struct code_search *search, const struct way *way, bool from_call)
{
    if (way->address == search->request.goal && !search->found_goal &&
        (from_call || !search->request.goal_follows_call)) {
        search->found_goal = true;
        search->at_goal = *way;
    }
}

static void pass_call(struct code_search *search, struct way *way, uint64_t target, unsigned cost)
{
    search->passed_calls = true;
    if (note_call(search, way, target)) {
        note_goal(search, way, true);
        look_for_waypoint(search, way);
        if (!machine_of(search)->thumb || !instruction_set_is_pool(search->code, way->address, false))
            put_off(search, way, cost);
    }
}

/* A jump through a register is a tail call, a switch, or an interpreter's step to its next handler. */
static void jump_indirectly(struct code_search *search, struct way *way, unsigned through, unsigned cost)
{
    const struct machine *machine = machine_of(search);
    struct frame_state *state = &way->state;
    struct value target = state->registers[through];
    bool is_import = target.kind == VALUE_LOADED && target.base == REGISTER_NONE;
    search->met_indirect_jump |= !is_import;
    if (target.kind == VALUE_ENTRY)
        state->table = (struct jump_table){target.offset, 0, (int8_t)target.addend, 0};
    if ((target.kind == VALUE_ENTRY || target.kind == VALUE_TARGET) && target.offset &&
        target.offset == state->table.address && cost + TABLE_COST <= search->request.cost_max) {
        struct way dispatch = *way;
        dispatch.is_dispatching = true;
        dispatch.cases = way->check_age <= CHECK_AGE_MAX ? GREATER(way->cases, 1) : 1;
        keep(search, &dispatch, cost + TABLE_COST);
        if (target.kind == VALUE_TARGET)
            return;
    }
    bool may_be_tail_call = is_import || (state->is_leaving && target.kind != VALUE_TARGET);
    if (may_be_tail_call && leave(search, way, REGISTER_NONE))
        return;
    /* Within a frame, the code after the jump is most often another of its targets. If it is not, that shows
     * just as it does after a call that never returns. */
    if (state->has_frame && !is_import) {
        frame_state_apply(state, machine, &(struct instruction){.flow = FLOW_CALL});
        if (note_call(search, way, 0))
            put_off(search, way, cost + NEIGHBOUR_COST);
    }
}

static bool ends_thread(const struct machine *machine, const struct frame_state *state)
{
    struct value number = state->registers[machine->system_call.number];
    return value_is_constant(number) &&
           (number.offset == machine->system_call.exit || number.offset == machine->system_call.exit_group ||
            machine_signal(machine, number.offset));
}

static void note_range_check(struct way *way, const struct instruction *instruction)
{
    const struct effect *effect = instruction->effects;
    way->check_age += way->check_age < UINT8_MAX;
    if (instruction->effect_count && effect->operation == EFFECT_COMPARE)
        way->compared = effect->amount >= 0 && effect->amount < CASES_MAX ? (uint16_t)effect->amount : 0;
    if (instruction->is_range_check) {
        way->cases = way->compared + 1;
        way->compared = way->check_age = 0;
    }
}

/* i386 pushes arguments, and drops them soon after a call that returns. A way that runs on from any other
 * call has them still on the stack, where alignment does not give them away. */
static bool keeps_arguments(struct code_search *search, const struct way *way)
{
    const struct machine *machine = machine_of(search);
    struct instruction next = {0};
    uint64_t address = way->address;
    if (machine != &machine_i386 || !way->has_pushed)
        return false;
    for (int i = 0; i < DROP_INSTRUCTIONS_MAX && next.flow == FLOW_NEXT; i++) {
        code_read(search->code, address += next.size, &next);
        int64_t rise = instruction_stack_rise(&next, machine->sp);
        if (rise)
            return rise < 0;
    }
    return true;
}

/* The way goes on as if a condition held, and another as if it did not. */
static void decide(struct code_search *search, struct way *way, struct instruction *instruction,
                   unsigned cost)
{
    if (way->decided_bytes && instruction->flow == FLOW_BRANCH)
        instruction->flow = FLOW_JUMP;
    if (instruction->optional_bytes && !way->decided_bytes) {
        way->address += instruction->optional_bytes;
        put_off(search, way, cost);
        way->address -= instruction->optional_bytes;
        way->decided_bytes = instruction->optional_bytes;
    }
    way->decided_bytes -=
        instruction->flow < FLOW_JUMP ? LESSER(way->decided_bytes, instruction->size) : way->decided_bytes;
}

/* Returns whether the way goes on at the same cost. */
static bool take_step(struct code_search *search, struct way *way, unsigned cost)
{
    const struct machine *machine = machine_of(search);
    struct instruction instruction;
    note_goal(search, way, false);
    code_read(search->code, way->address, &instruction);
    decide(search, way, &instruction, cost);
    if (instruction.flow == FLOW_SYSTEM_CALL && ends_thread(machine, &way->state))
        return false;
    search->has_frame |= way->state.has_frame && !way->last_call;
    frame_state_apply(&way->state, machine, &instruction);
    note_range_check(way, &instruction);
    way->has_pushed |= instruction_stack_rise(&instruction, machine->sp) < 0;
    uint64_t next = way->address += instruction.size;
    if (instruction.reads_own_address)
        note_goal(search, way, true);
    switch (way->state.is_astray ? FLOW_STOP : instruction.flow) {
    case FLOW_BRANCH:
        way->address = instruction.target;
        put_off(search, way, cost);
        way->address = next;
        return is_new(search, way);
    case FLOW_JUMP:
        way->address = instruction.target;
        return is_new(search, way);
    case FLOW_CALL:
        cost += keeps_arguments(search, way) ? KEPT_ARGUMENTS_COST : 0;
        way->has_pushed = false;
        pass_call(search, way, instruction.target,
                  cost + (next + NEAR_BYTES < search->request.origin ? FAR_CALL_COST : CALL_COST));
        return false;
    case FLOW_INDIRECT_JUMP:
        jump_indirectly(search, way, instruction.through, cost);
        return false;
    case FLOW_RETURN:
        leave(search, way, instruction.through);
        return false;
    case FLOW_STOP:
        return false;
    default:
        return true;
    }
}

/* Turns a dispatching way into the one to its next case, and leaves the others waiting. */
static bool take_case(struct code_search *search, struct way *way, unsigned cost)
{
    struct jump_table table = way->state.table;
    size_t size = (size_t)abs(table.size);
    uint64_t address = (uint64_t)table.address + way->next_case * size;
    uint64_t entry = way->next_case;
    if (size && !code_read_number(search->code, address, size, table.size < 0, &entry))
        return false;
    way->address = (uint64_t)table.origin + (entry << table.shift);
    if (machine_of(search)->word_bytes == 4) /* where sums wrap, and an address may have the Thumb bit */
        way->address &= machine_of(search)->thumb ? UINT32_MAX - 1 : UINT32_MAX;
    if (!segments_find(search->code->segments, way->address, true))
        return false;
    if (++way->next_case < way->cases)
        keep(search, way, cost + NEXT_CASE_COST);
    way->is_dispatching = false;
    way->cases = way->next_case = 0;
    return is_new(search, way);
}

static bool is_done(const struct code_search *search)
{
    return search->found_goal && (search->found_exit || !search->request.needs_exit);
}

static void begin(struct code_search *search, struct code_reader *code, struct search_request request)
{
    search->code = code;
    search->request = request;
    search->found_goal = search->found_exit = search->has_frame = search->passed_calls = false;
    search->met_indirect_jump = search->is_unaligned = search->is_partial = false;
    search->waiting_count = search->call_count = search->seen_count = 0;
    if (!++search->number) {
        memset(search->seen, 0, sizeof(search->seen));
        search->number++;
    }
    struct way way = {.address = request.origin};
    frame_state_start(&way.state);
    if (request.call) {
        frame_state_apply(&way.state, machine_of(search), request.call);
        pass_call(search, &way, request.call->target, 0);
    } else {
        put_off(search, &way, 0);
    }
}

void code_search_run(struct code_search *search, struct code_reader *code, struct search_request request)
{
    uint32_t reserve = code->allowance - LESSER(code->allowance, INSTRUCTIONS_MAX);
    code->allowance -= reserve;
    begin(search, code, request);
    while (search->waiting_count && code->allowance && !is_done(search)) {
        size_t cheapest = search->waiting_count - 1;
        for (size_t i = cheapest; i--;)
            cheapest = search->costs[i] < search->costs[cheapest] ? i : cheapest;
        struct way way = search->waiting[cheapest];
        unsigned cost = search->costs[cheapest];
        stop_waiting(search, cheapest);
        bool goes_on = !way.is_dispatching || take_case(search, &way, cost);
        while (goes_on && !is_done(search))
            goes_on = take_step(search, &way, cost);
    }
    search->is_partial |= !code->allowance;
    code->allowance += reserve;
}
