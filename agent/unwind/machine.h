/* What unwinding needs to know of x86-64 and ARM64. An agent has both, since it may replay the other's
 * capture. */
#pragma once

#include "agent/unwind/row.h"

enum {
    IDIOM_BYTES = 16
};

struct machine {
    const char *name; /* as uname has it */
    uint16_t elf_machine;
    uint64_t sampled_registers; /* for perf_event_attr */
    const uint8_t *from_perf;   /* the register at each of perf's positions, or NULL if they are the same */
    uint8_t pc;
    uint8_t sp;
    uint8_t followed[FOLLOWED];
    bool has_link_register;
    uint16_t signal_offset;     /* from the stack pointer in a signal's trampoline to the saved registers */
    const uint8_t *from_signal; /* their order, in the same way */
    const struct idiom *idioms;
    size_t idiom_count;
};

/* NULL for any other machine. */
const struct machine *machine_named(const char *name);
const struct machine *machine_own(void);

/* For a function that has `pushed` bytes on the stack, and has left the return address where it was. */
void machine_frameless_row(const struct machine *machine, uint64_t pushed, struct unwind_row *row);

/* Some instructions say for themselves where the caller is: a PLT stub, a return, the start of a frame, a
 * signal's trampoline. `code` has IDIOM_BYTES before the instruction, and as many from it on. A return
 * address can only be known for a trampoline's. False leaves the row as it was. */
bool machine_recognise(const struct machine *machine, const uint8_t code[2 * IDIOM_BYTES], bool interrupted,
                       struct unwind_row *row);
