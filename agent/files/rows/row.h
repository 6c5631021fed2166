/* How to get from a frame to its caller's, for one range of code. */
#pragma once

#include "agent/arch/machine.h"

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

enum row_kind {
    ROW_RULES,
    ROW_SIGNAL,   /* a signal handler returns here. Every register is saved, from `cfa` on */
    ROW_SWITCHED, /* the function has left its caller's stack, and only frame pointers lead back there */
    ROW_NO_TABLE,
    ROW_BAD_TABLE,
    ROW_NO_FILE,
    ROW_PENDING,    /* the file system has not answered */
    ROW_TOO_COSTLY, /* the file has had its share of the agent's time for now, or the agent has none */
    /* For a return address that follows no call. */
    ROW_PLANTED, /* it starts a function, as the one does that makecontext puts below a new fiber */
    ROW_UNCALLED,
};

/* What a row's rules rest on, the surest first. */
enum row_basis {
    BASIS_TABLE,
    BASIS_RETURN, /* the instructions up to a return */
    BASIS_ENTRY,  /* those since a prologue */
    BASIS_GUESS,  /* those since what may be the start of a function */
};

enum row_use {
    ROW_FOR_INTERRUPTED = 1, /* an instruction that was about to run */
    ROW_FOR_CALL = 2,        /* the last byte of a call */
    ROW_FOR_SUSPECT = 4,     /* the same, where no table vouches that there is a call */
};

/* These share a byte with the uses for which a row holds. */
enum row_flag {
    ROW_SIGNED = 8,        /* the return address may have an authentication code in its upper bits */
    ROW_INTERRUPTS = 16,   /* the caller made no call, but was interrupted */
    ROW_LINKED = 32,       /* the frame is in the chain of frame pointers */
    ROW_SKIPS_CALLER = 64, /* that chain leaves out the callers nearest to it */
};

struct unwind_row {
    uint32_t file;
    uint32_t start; /* an offset in the file */
    uint32_t size;
    uint8_t kind : 4;
    uint8_t basis : 4;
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

/* Whether the frame pointer and the return address are saved side by side, as a frame record is. */
static inline bool row_saves_record(const struct unwind_row *row, const struct machine *machine)
{
    struct rule frame = row->followed[FOLLOWED_FRAME];
    struct rule back = row->followed[FOLLOWED_RETURN];
    return machine->has_frame_records && frame.kind == RULE_SAVED && back.kind == RULE_SAVED &&
           frame.base == REGISTER_CFA && back.base == REGISTER_CFA &&
           back.offset == frame.offset + machine->word_bytes;
}
