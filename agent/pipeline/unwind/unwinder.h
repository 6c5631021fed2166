/* Walks a user stack from a sample's registers and its copy of the stack: by rows from unwind tables or from
 * the instructions, and by frame pointers where there is no row. Past the copy's end it goes on along the
 * kernel's chain of frame pointers, while each function is known to keep one. It never takes a word for a
 * return address merely because it looks like one. */
#pragma once

#include "agent/pipeline/unwind/frames.h"
#include "agent/pipeline/unwind/row_cache.h"
#include "agent/pipeline/unwind/truncation.h"

/* Tells what the sampled process had at an address. The frame's code is NULL if that was no code. */
struct code_finder {
    struct frame (*find)(void *context, uint64_t address, const struct module **module);
    /* An aligned word of its stack that the copy lacks, or NULL. */
    const uint8_t *(*read_stack)(void *context, uint64_t address);
    void *context;
};

struct unwinder {
    const struct machine *machine; /* the kernel's; NULL if nothing is to be unwound */
    struct row_cache cache;
    bool met_pending; /* in the last walk: a file has not answered */
    uint64_t truncated[TRUNCATIONS];
};

/* A stack that is cut short gets a last frame of [truncated], and is counted. False, with nothing done, if
 * the sample lacks the registers of the machine. */
bool unwinder_walk(struct unwinder *unwinder, const struct record *record, struct code_finder finder,
                   struct frames *frames);
