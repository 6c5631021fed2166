#include "agent/files/rows/frame_state.h"

#include <stdlib.h>

static const struct value unknown = {.kind = VALUE_UNKNOWN};

static struct value sum(unsigned base, int64_t offset)
{
    if (offset != (int32_t)offset)
        return unknown;
    return (struct value){.kind = VALUE_SUM, .base = (uint8_t)base, .offset = (int32_t)offset};
}

static struct value plus(struct value value, int64_t amount)
{
    if (!amount)
        return value;
    if (amount != (int32_t)amount)
        return unknown;
    if (value.kind == VALUE_SUM)
        return sum(value.base, value.offset + amount);
    int64_t addend = value.addend + amount;
    value.addend = (int16_t)addend;
    return value.kind == VALUE_LOADED && value.addend == addend ? value : unknown;
}

/* Whether two values differ by a known amount, and by how much the first is the greater. */
static bool distance(struct value first, struct value second, int64_t *amount)
{
    if (first.kind != second.kind || first.base != second.base)
        return false;
    *amount = first.kind == VALUE_SUM ? (int64_t)first.offset - second.offset : first.addend - second.addend;
    return first.kind == VALUE_SUM || (first.kind == VALUE_LOADED && first.offset == second.offset);
}

static bool equal(struct value first, struct value second)
{
    int64_t amount;
    return distance(first, second, &amount) && !amount;
}

static struct value value_of(const struct frame_state *state, unsigned number)
{
    return number == REGISTER_NONE ? sum(REGISTER_NONE, 0) : state->registers[number];
}

void frame_state_start(struct frame_state *state)
{
    *state = (struct frame_state){0};
    for (unsigned number = 0; number < REGISTER_NONE; number++)
        state->registers[number] = sum(number, 0);
}

static struct value load(const struct frame_state *state, struct value address)
{
    for (size_t i = 0; i < state->slot_count; i++)
        if (equal(state->slots[i].address, address))
            return state->slots[i].content;
    if (address.kind != VALUE_SUM || address.base > REGISTER_NONE)
        return unknown;
    address.kind = VALUE_LOADED;
    return address;
}

static bool is_followed(const struct machine *machine, unsigned number)
{
    return memchr(machine->followed, (int)number, FOLLOWED);
}

static bool is_frame_pointer(const struct machine *machine, unsigned number)
{
    return number < 32 && machine->frame_pointers >> number & 1;
}

/* There is room only for what may matter: followed registers, and pushes. A prologue's come first. */
static void store(struct frame_state *state, const struct machine *machine, const struct effect *effect)
{
    struct slot slot = {plus(value_of(state, effect->to), effect->amount),
                        effect->from == REGISTER_NONE ? unknown : state->registers[effect->from]};
    state->is_astray |= slot.content.kind == VALUE_SPENT;
    for (size_t i = 0; i < state->slot_count; i++) {
        if (equal(state->slots[i].address, slot.address)) {
            state->slots[i] = slot;
            return;
        }
    }
    int64_t height;
    bool on_stack = distance(slot.address, state->registers[machine->sp], &height);
    bool is_push = on_stack && height < 0 && !machine->has_link_register;
    if (on_stack && (is_push || is_followed(machine, effect->from)) &&
        state->slot_count < COUNT_OF(state->slots))
        state->slots[state->slot_count++] = slot;
}

static void move_stack_pointer(struct frame_state *state, const struct machine *machine, struct value value)
{
    int64_t rise;
    bool is_relative = distance(value, state->registers[machine->sp], &rise);
    if (is_relative && !rise)
        return;
    if (value.kind != VALUE_SUM && value.kind != VALUE_LOADED) {
        state->new_bases += state->new_bases < UINT8_MAX - REGISTERS;
        value = sum(REGISTERS + state->new_bases, 0);
    }
    state->is_leaving = is_relative && rise > 0;
    state->has_frame |= !state->is_leaving;
    state->registers[machine->sp] = value;
    while (state->is_leaving && state->slot_count &&
           distance(value, state->slots[state->slot_count - 1].address, &rise) && rise > 0)
        state->slot_count--;
}

static void set(struct frame_state *state, const struct machine *machine, unsigned number, struct value value,
                bool may_restore)
{
    if (number == machine->sp) {
        move_stack_pointer(state, machine, value);
    } else if (number != REGISTER_NONE) {
        state->registers[number] = value;
        if (machine->preserved & register_bit(number) && !may_restore) {
            state->has_frame = true;
            state->is_leaving = false;
        }
    }
}

static struct value add(struct frame_state *state, const struct effect *effect)
{
    struct value first = value_of(state, effect->from);
    struct value second = value_of(state, effect->other);
    if (value_is_constant(second) && first.kind != VALUE_ENTRY)
        return plus(first, second.offset * (INT64_C(1) << effect->shift));
    struct value entry = second.kind == VALUE_ENTRY ? second : first;
    struct value origin = second.kind == VALUE_ENTRY ? first : second;
    if (entry.kind != VALUE_ENTRY)
        return unknown;
    int size = effect->is_signed ? -abs(entry.addend) : entry.addend;
    entry.kind = VALUE_TARGET;
    entry.offset = value_is_constant(origin) ? entry.offset : 0;
    state->table = (struct jump_table){entry.offset, origin.offset, (int8_t)size, effect->shift};
    return entry;
}

static struct value result_of(struct frame_state *state, const struct effect *effect)
{
    struct value address = plus(value_of(state, effect->from), effect->amount);
    switch (effect->operation) {
    case EFFECT_SET:
        return address;
    case EFFECT_LOAD:
        return load(state, address);
    case EFFECT_ADD:
        return add(state, effect);
    case EFFECT_SUBTRACT: {
        struct value amount = value_of(state, effect->other);
        return value_is_constant(amount) ? plus(address, -(int64_t)amount.offset) : unknown;
    }
    case EFFECT_INDEX:
        return (struct value){.kind = VALUE_ENTRY,
                              .offset = value_is_constant(address) ? address.offset : 0,
                              .addend = (int16_t)(effect->is_signed ? -effect->size : effect->size)};
    default:
        return unknown;
    }
}

static void return_from_call(struct frame_state *state, const struct machine *machine)
{
    uint64_t kept = machine->preserved | register_bit(machine->sp);
    for (unsigned number = 0; number < REGISTER_NONE; number++)
        if (!(kept & register_bit(number)))
            state->registers[number] = unknown;
    if (machine->has_link_register)
        state->registers[machine->followed[FOLLOWED_RETURN]].kind = VALUE_SPENT;
    state->has_frame = true;
    state->is_leaving = false;
}

void frame_state_apply(struct frame_state *state, const struct machine *machine,
                       const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        bool from_stack = effect->from == machine->sp || is_frame_pointer(machine, effect->from);
        if (effect->operation == EFFECT_STORE)
            store(state, machine, effect);
        else
            set(state, machine, effect->to, result_of(state, effect),
                effect->operation == EFFECT_LOAD && from_stack);
    }
    for (uint64_t spoilt = instruction->spoilt; spoilt; spoilt &= spoilt - 1)
        set(state, machine, (unsigned)__builtin_ctzll(spoilt), unknown, instruction->restores);
    state->has_frame |= instruction->uses_frame;
    if (instruction->flow == FLOW_CALL)
        return_from_call(state, machine);
    else if (instruction->flow == FLOW_SYSTEM_CALL)
        state->registers[machine->system_call.result] = unknown;
}

/* Anything else is longjmp's buffer, or the stack of another fiber. */
static bool is_on_own_stack(const struct machine *machine, struct value address)
{
    return is_frame_pointer(machine, address.base) || (address.base == machine->sp && address.offset >= 0);
}

static struct value word_at(unsigned base, int64_t offset)
{
    struct value value = sum(base, offset);
    value.kind = VALUE_LOADED;
    return value;
}

static bool is_plausible(const struct machine *machine, struct frame_exit *exit)
{
    unsigned frame = machine->followed[FOLLOWED_FRAME];
    const struct value *back = &exit->followed[FOLLOWED_RETURN];
    struct value cfa = exit->cfa;
    if (cfa.kind == VALUE_LOADED) /* a realigned frame keeps its caller's stack pointer */
        return is_on_own_stack(machine, cfa) && !machine->has_link_register;
    /* An interpreter's frame may end by dropping a varying number of arguments. Its record still holds. */
    bool is_known = cfa.kind == VALUE_SUM && cfa.base < REGISTER_NONE;
    bool ends_at_record = equal(exit->followed[FOLLOWED_FRAME], word_at(frame, 0)) &&
                          equal(*back, word_at(frame, machine->word_bytes)) && !machine->has_link_register;
    if (ends_at_record && (!is_known || (cfa.base != machine->sp && cfa.base != frame))) {
        exit->cfa = sum(frame, 2 * machine->word_bytes);
        return true;
    }
    if (!is_known)
        return false;
    if (cfa.base == machine->sp && cfa.offset < 0)
        return false;
    if (back->kind == VALUE_SUM)
        return back->base < REGISTER_NONE && back->base != machine->sp && !back->offset;
    return back->kind == VALUE_LOADED && !back->addend &&
           (is_on_own_stack(machine, *back) || (back->base == cfa.base && cfa.base != machine->sp));
}

bool frame_state_exit(const struct frame_state *state, const struct machine *machine, unsigned through,
                      struct frame_exit *exit)
{
    struct value *back = &exit->followed[FOLLOWED_RETURN];
    exit->cfa = state->registers[machine->sp];
    for (size_t i = 0; i < FOLLOWED; i++)
        exit->followed[i] = state->registers[machine->followed[i]];
    if (through != REGISTER_NONE) {
        *back = state->registers[through];
    } else if (!machine->has_link_register) {
        *back = load(state, exit->cfa);
        exit->cfa = plus(exit->cfa, machine->word_bytes);
    }
    return is_plausible(machine, exit);
}

bool frame_state_exit_by(const struct frame_state *state, const struct machine *machine,
                         const struct unwind_row *row, struct frame_exit *exit)
{
    if (row->cfa.kind != RULE_VALUE || row->cfa.base >= REGISTER_NONE)
        return false;
    exit->cfa = plus(state->registers[row->cfa.base], row->cfa.offset);
    for (size_t i = 0; i < FOLLOWED; i++) {
        struct rule rule = row->followed[i];
        exit->followed[i] = rule.kind == RULE_SAME ? state->registers[machine->followed[i]] : unknown;
        if (rule.kind == RULE_SAVED && rule.base == REGISTER_CFA)
            exit->followed[i] = load(state, plus(exit->cfa, rule.offset));
    }
    return is_plausible(machine, exit);
}

/* Of the registers that lie a known distance from a value, it takes one that every frame has a value for. */
static struct rule relate(const struct frame_state *state, const struct machine *machine, enum rule_kind kind,
                          struct value value)
{
    const uint8_t preferred[] = {machine->sp, machine->followed[FOLLOWED_FRAME],
                                 machine->followed[FOLLOWED_SPARE]};
    int64_t amount;
    for (size_t i = 0; i < COUNT_OF(preferred) + machine->pc; i++) {
        unsigned number = i < COUNT_OF(preferred) ? preferred[i] : i - COUNT_OF(preferred);
        if (distance(value, state->registers[number], &amount))
            return rule_make(kind, number, (uint64_t)amount);
    }
    return (struct rule){.kind = RULE_UNDEFINED};
}

static bool find_cfa(const struct frame_state *state, const struct machine *machine, struct value cfa,
                     struct unwind_row *row)
{
    row->cfa = relate(state, machine, RULE_VALUE, cfa);
    bool is_lasting = row->cfa.base == machine->sp || is_followed(machine, row->cfa.base);
    if (row->cfa.kind != RULE_UNDEFINED && is_lasting)
        return true;
    int64_t amount;
    for (size_t i = 0; i < state->slot_count; i++) {
        if (distance(cfa, state->slots[i].content, &amount) && amount == (int16_t)amount) {
            row->cfa = relate(state, machine, RULE_SAVED, state->slots[i].address);
            row->cfa_addend = (int16_t)amount;
            return row->cfa.kind != RULE_UNDEFINED;
        }
    }
    if (row->cfa.kind == RULE_UNDEFINED && cfa.kind == VALUE_LOADED) {
        row->cfa = relate(state, machine, RULE_SAVED, sum(cfa.base, cfa.offset));
        row->cfa_addend = cfa.addend;
    }
    return row->cfa.kind != RULE_UNDEFINED;
}

static struct rule saved_at(const struct frame_state *state, const struct machine *machine, struct value cfa,
                            struct value address)
{
    int64_t amount;
    if (distance(address, cfa, &amount))
        return rule_make(RULE_SAVED, REGISTER_CFA, (uint64_t)amount);
    return relate(state, machine, RULE_SAVED, address);
}

static struct rule find_followed(const struct frame_state *state, const struct machine *machine,
                                 const struct frame_exit *exit, enum followed which)
{
    struct value value = exit->followed[which];
    for (size_t i = 0; i < state->slot_count; i++)
        if (equal(state->slots[i].content, value))
            return saved_at(state, machine, exit->cfa, state->slots[i].address);
    if (machine->followed[which] != machine->pc && equal(state->registers[machine->followed[which]], value))
        return (struct rule){.kind = RULE_SAME};
    struct rule rule = relate(state, machine, RULE_VALUE, value);
    if (rule.kind == RULE_UNDEFINED && value.kind == VALUE_LOADED && !value.addend)
        return saved_at(state, machine, exit->cfa, sum(value.base, value.offset));
    return rule;
}

bool frame_state_row(const struct frame_state *state, const struct machine *machine,
                     const struct frame_exit *exit, struct unwind_row *row)
{
    *row = (struct unwind_row){.kind = ROW_RULES, .flags = machine->signs_returns ? ROW_SIGNED : 0};
    if (!find_cfa(state, machine, exit->cfa, row))
        return false;
    for (enum followed which = 0; which < FOLLOWED; which++)
        row->followed[which] = find_followed(state, machine, exit, which);
    if (exit->cfa.kind == VALUE_LOADED)
        row->followed[FOLLOWED_RETURN] = (struct rule){RULE_SAVED, REGISTER_CFA, -machine->word_bytes};
    if (row_saves_record(row, machine))
        row->flags |= ROW_LINKED;
    return row->followed[FOLLOWED_RETURN].kind != RULE_UNDEFINED;
}
