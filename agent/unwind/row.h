/* How to get from a frame to its caller's, for one range of code. */
#pragma once

#include "common/base.h"

/* Registers have their DWARF numbers. These follow the highest of either machine. */
enum {
    REGISTER_NONE = 33, /* never has a value, so a rule that cannot be expressed fails if it is needed */
    REGISTER_CFA,       /* the caller's stack pointer */
    REGISTERS,
};

enum rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_VALUE, /* base + offset */
    RULE_SAVED, /* the word at that address */
};

struct rule {
    unsigned kind : 2;
    unsigned base : 6;
    int offset : 24;
};

/* The registers that are followed from frame to frame. No compiler finds a caller through any other. */
enum followed {
    FOLLOWED_RETURN,
    FOLLOWED_FRAME,
    FOLLOWED_SPARE, /* glibc's lazy binding keeps its frame in rbx */
    FOLLOWED,
};

enum row_kind {
    ROW_RULES,
    ROW_SIGNAL, /* a signal handler returns here, and the stack holds every register */
    ROW_NO_TABLE,
    ROW_BAD_TABLE,
    ROW_NO_FILE,
};

enum row_flag {
    ROW_FOR_INTERRUPTED = 1, /* it holds for an instruction that was about to run */
    ROW_FOR_CALL = 2,        /* it holds for the last byte of a call */
    ROW_SIGNED = 4,          /* the return address has an authentication code in its upper bits */
    ROW_INTERRUPTS = 8,      /* the caller made no call, but was interrupted */
    ROW_LINKED = 16,         /* the frame is in the chain of frame pointers */
};

struct unwind_row {
    uint32_t file;
    uint32_t start; /* an offset in the file */
    uint32_t size;
    uint8_t kind;
    uint8_t flags;
    int16_t cfa_addend;
    struct rule cfa;
    struct rule followed[FOLLOWED];
};

/* The addresses around one, as the file was linked, for which a row holds. */
struct row_span {
    uint64_t start;
    uint64_t end;
};

static inline struct rule rule_make(enum rule_kind kind, uint64_t base, uint64_t offset)
{
    bool fits = base < REGISTERS && offset + (1 << 23) < 1 << 24;
    return (struct rule){kind, fits ? (unsigned)base : REGISTER_NONE, fits ? (int)(int64_t)offset : 0};
}
