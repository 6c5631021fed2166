/* The registers and the stack after some instructions, in terms of what they held at an origin before those.
 */
#pragma once

#include "agent/files/rows/row.h"

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_SUM,    /* the origin's `base` + offset; a constant if that is REGISTER_NONE */
    VALUE_LOADED, /* the origin's word at that address, + addend */
    VALUE_SPENT,  /* the link register, after a call */
    VALUE_ENTRY,  /* of the table at `offset`, or 0 if that is unknown. The addend is its size, below 0 if
                     signed */
    VALUE_TARGET, /* such an entry, after the sum that `table` describes */
};

/* A base from REGISTERS on stands for a stack pointer that was realigned, or moved by an unknown amount. */
struct value {
    int32_t offset;
    int16_t addend;
    uint8_t base;
    uint8_t kind;
};

struct slot {
    struct value address;
    struct value content;
};

struct jump_table {
    int32_t address;
    int32_t origin; /* what entries count from */
    int8_t size;    /* below 0 if they are signed */
    uint8_t shift;
};

struct frame_state {
    struct value registers[REGISTER_NONE];
    struct slot slots[8];
    struct jump_table table;
    uint8_t slot_count;
    uint8_t new_bases;
    bool is_leaving; /* the last thing done to the frame was to give some of it up */
    bool has_frame;  /* it has done what a function does only while it has one */
    bool is_astray;  /* it has run from a call that never returns into the next function */
};

/* What a function hands back to its caller. */
struct frame_exit {
    struct value cfa;
    struct value followed[FOLLOWED];
};

static inline bool value_is_constant(struct value value)
{
    return value.kind == VALUE_SUM && value.base == REGISTER_NONE;
}

void frame_state_start(struct frame_state *state);
void frame_state_apply(struct frame_state *state, const struct machine *machine,
                       const struct instruction *instruction);

/* For a return through a register; or with REGISTER_NONE, for a state that is as at a function's entry. False
 * if no function could leave so. */
bool frame_state_exit(const struct frame_state *state, const struct machine *machine, unsigned through,
                      struct frame_exit *exit);

/* The same, for a state at a place whose row is known. */
bool frame_state_exit_by(const struct frame_state *state, const struct machine *machine,
                         const struct unwind_row *row, struct frame_exit *exit);

/* The rules that lead from a state to an exit of the same origin. False if the caller cannot be found so. */
bool frame_state_row(const struct frame_state *state, const struct machine *machine,
                     const struct frame_exit *exit, struct unwind_row *row);
