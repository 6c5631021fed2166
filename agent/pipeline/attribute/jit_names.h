/* Names JIT code on the box, from its process's perf-PID.map. A frame is then the function itself: it needs
 * no table later, holds no address, and keeps its name when the address goes to other code.
 *
 * It has a few maps open, and caches the functions that samples have landed in. */
#pragma once

#include "agent/files/jit_file.h"
#include "agent/pipeline/attribute/attributed.h"
#include "agent/pipeline/attribute/jit_map.h"
#include "common/heap.h"

enum {
    JIT_SPANS_PER_SCALE = 64
};

struct jit_process {
    struct jit_map map;
    uint32_t pid; /* 0 while it is free */
    int64_t born_ns;
    struct files *files;
    uint64_t inode;
    uint32_t round; /* in which it was last brought up to date */
    bool behind;    /* the index lacks the newest lines */

    uint32_t settled_bytes; /* these were written before the round's samples */
    int64_t written_ns;     /* and the rest before this time */
};

struct jit_names {
    struct jit_process *processes;
    uint32_t process_count;
    struct jit_span *spans; /* by process, and then by address */
    uint32_t capacity;
    uint32_t count;
    uint32_t hand; /* where the search for one to evict goes on */
    struct heap functions;
    struct allowance bytes;
    size_t step_bytes_max; /* that are read at one go */
    struct files *files;
};

/* With a scale of 0 it has no room, and must not be used. */
void jit_names_init(struct jit_names *names, struct arena *arena, uint32_t scale, struct files *files);

/* The process's map if it has been brought up to date in this round, or NULL. */
struct jit_process *jit_names_current(struct jit_names *names, const struct jit_owner *owner, uint32_t round);

/* Brings it up to date. NULL if there is none, or no room for it. `date` says by when, on the samples' clock,
 * the file had been written; INT64_MAX if its lines cannot be placed in time. */
struct jit_process *jit_names_refresh(struct jit_names *names, const struct jit_owner *owner, uint32_t round,
                                      int64_t (*date)(const struct stat *status));

/* NULL if no line covers the address, or if it had two names around that time. The result lasts for as long
 * as `sample`, a number that counts them, stays the same. */
const struct code *jit_names_find(struct jit_names *names, struct jit_process *process, uint64_t address,
                                  int64_t time_ns, uint16_t sample);
