/* Walks a user stack from a sample's registers and its copy of the stack: by rows from unwind tables or from
 * the instructions, and by frame pointers where there is no row. Past the copy's end it goes on along the
 * kernel's chain of frame pointers, while each function is known to keep one. It never takes a word for a
 * return address merely because it looks like one. */
#pragma once

#include "agent/unwind/row_cache.h"
#include "agent/unwind/stack_rest.h"
#include "agent/unwind/truncation.h"

/* Tells what the sampled process had at an address. The frame's code is NULL if that was no code. */
struct code_finder {
    struct frame (*find)(void *context, uint64_t address, const struct module **module);
    void *context;
};

struct unwinder {
    struct row_cache cache;
    struct stack_rest *rest;
    const struct machine *machine; /* NULL if it has no room, or has not been started */
    uint64_t truncated[TRUNCATIONS];
};

void unwinder_init(struct unwinder *unwinder, struct arena *arena, struct row_cache_capacity capacity,
                   struct modules *modules);
void unwinder_start(struct unwinder *unwinder, const struct machine *machine);

/* A stack that is cut short gets a last frame of [truncated], and is counted. False, with nothing done, if
 * the sample lacks the registers. */
bool unwinder_walk(struct unwinder *unwinder, const struct record *record, struct code_finder finder,
                   struct frames *frames);
