/* What unwinding needs to know of an architecture. An agent has them all, since it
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

/* The register at each position of some list of the kernel's. Without `at`, they are the positions. */
struct register_order {
    const uint8_t *at;
    uint8_t count;
};

struct signal_frame {
    uint8_t return_call; /* its number; 0 if there is no such frame */
    uint16_t offset;     /* from the stack pointer at that call to the saved registers */
};

struct machine {
    const char *name;
    uint16_t elf_machine;
    uint8_t word_bytes;
    const struct machine *narrow; /* of a 64-bit kernel's 32-bit tasks */
    const struct machine *thumb;  /* on 32-bit Arm: of the code that an odd address leads to */
    uint64_t sampled_registers;   /* for perf_event_attr */
    struct register_order from_perf;
    uint8_t pc;
    uint8_t sp;
    uint8_t followed[FOLLOWED];
    uint32_t frame_pointers; /* a bit for each register that may be one */
    bool has_frame_records;  /* the first of them leads to its caller's, with the return address above that */
    bool signs_returns;
    bool has_link_register;
    uint64_t preserved;      /* a bit for each register that a call leaves as it was, but for sp */
    uint8_t stack_alignment; /* at a call */

    struct signal_frame signals[2];
    struct register_order from_signal;
    struct {
        uint8_t number; /* registers */
        uint8_t result;
        uint8_t resumes; /* that in which the instruction leaves the next one's address, or REGISTER_NONE */
        uint8_t bytes;   /* of the instruction */
        uint8_t exit;    /* numbers */
        uint8_t exit_group;
    } system_call;

    uint8_t instruction_alignment;
    bool has_one_size;
    uint8_t call_sizes[8]; /* the likeliest first; 0 ends the list */
    /* The size is at least instruction_alignment, whatever the bytes are. */
    void (*decode)(struct cursor code, uint64_t address, struct instruction *instruction);
};

extern const struct machine machine_x86_64;
extern const struct machine machine_i386;
extern const struct machine machine_aarch64;
extern const struct machine machine_arm;
extern const struct machine machine_thumb;

/* As uname has it, and as an ELF header does. NULL for any other machine. */
const struct machine *machine_named(const char *name);
const struct machine *machine_of_elf(uint16_t elf_machine);

/* NULL unless the value is the number of a system call that returns from a signal. */
static inline const struct signal_frame *machine_signal(const struct machine *machine, int64_t number)
{
    for (size_t i = 0; i < COUNT_OF(machine->signals); i++)
        if (number && machine->signals[i].return_call == number)
            return &machine->signals[i];
    return NULL;
}

static inline unsigned register_at(struct register_order order, unsigned position)
{
    return position >= order.count ? REGISTER_NONE : order.at ? order.at[position] : position;
}
