/* Sends BPF programs' tables. They go unasked, since the program may be gone by the time of a request. In a
 * storm of loads the allowance for that runs out, and a table then goes with its program's first sample. */
#pragma once

#include "agent/bpf/placing.h"
#include "agent/encode/encoder.h"
#include "common/lru.h"

struct program_tables {
    struct kernel_code *kernel;
    struct encoder *encoder;
    struct arena *scratch;
    bool with_code;
    struct lru sent;
    int64_t allowance_ns; /* each table that goes unasked moves this on; it may run only so far ahead */
};

void program_tables_init(struct program_tables *tables, struct arena *arena, uint32_t capacity,
                         struct kernel_code *kernel, struct encoder *encoder);

/* For a program that has just been placed. `has_room` says whether the courier is keeping up. */
void program_tables_offer(struct program_tables *tables, const struct program_details *details,
                          bool has_room);

/* Call it after a round, if the courier is keeping up. */
void program_tables_send_sampled(struct program_tables *tables);

/* Answers a request. False unless the id is that of a loaded program that has been sampled. */
bool program_tables_send_wanted(struct program_tables *tables, const struct build_id *id);
