/* What unwinding needs to know of an architecture. Each has one file here. An agent has them all, since it
 * may replay another's capture. */
#pragma once

#include "agent/arch/instruction.h"
#include "common/cursor.h"

/* The registers that are followed from frame to frame. No compiler finds a caller through any other. */
enum followed {
    FOLLOWED_RETURN,
    FOLLOWED_FRAME,
    FOLLOWED_SPARE, /* glibc's lazy binding keeps its frame in rbx */
    FOLLOWED,
};

struct machine {
    const char *name; /* as uname has it */
    uint16_t elf_machine;
    uint8_t word_bytes;
    uint64_t sampled_registers; /* for perf_event_attr */
    const uint8_t *from_perf;   /* the register at each of perf's positions, or NULL if they are the same */
    uint8_t pc;
    uint8_t sp;
    uint8_t followed[FOLLOWED];
    bool has_link_register;
    uint64_t preserved;      /* a bit for each register that a call leaves as it was, but for sp */
    uint8_t stack_alignment; /* at a call */

    uint16_t signal_offset;     /* from the stack pointer in a signal's trampoline to the saved registers */
    const uint8_t *from_signal; /* their order, in the same way */
    struct {
        uint8_t number; /* registers */
        uint8_t result;
        uint8_t resumes; /* that in which the instruction leaves the next one's address, or REGISTER_NONE */
        uint8_t bytes;   /* of the instruction */
        uint8_t exit;    /* numbers */
        uint8_t exit_group;
        uint8_t signal_return;
    } system_call;

    uint8_t instruction_alignment;
    uint8_t call_sizes[8]; /* the likeliest first; 0 ends the list */
    /* The size is at least instruction_alignment, whatever the bytes are. */
    void (*decode)(struct cursor code, uint64_t address, struct instruction *instruction);
};

extern const struct machine machine_x86_64;
extern const struct machine machine_aarch64;

/* NULL for any other machine. */
const struct machine *machine_named(const char *name);
const struct machine *machine_own(void);
