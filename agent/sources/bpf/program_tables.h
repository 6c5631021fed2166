/* Sends BPF programs' tables. They go unasked, since the program may be gone by the time of a request. In a
 * storm of loads the allowance for that runs out, and a table then goes with its program's first sample. */
#pragma once

#include "agent/pipeline/encode/sealer.h"
#include "agent/sources/bpf/placing.h"
#include "common/lru.h"

struct program_tables {
    struct kernel_code *kernel;
    const char *arch;
    struct arena *scratch;
    bool with_code;
    struct lru sent;
    int64_t allowance_ns; /* each table that goes unasked moves this on; it may run only so far ahead */
};

void program_tables_init(struct program_tables *tables, struct arena *arena, uint32_t capacity,
                         struct kernel_code *kernel);

/* For a program that has just been placed. The sealer is NULL if there is no room for a table now. */
void program_tables_offer(struct program_tables *tables, const struct program_details *details,
                          struct sealer *sealer);

/* Call it after a round. */
void program_tables_send_sampled(struct program_tables *tables, struct sealer *sealer);

/* Answers a request. False unless the id is that of a loaded program that has been sampled. */
bool program_tables_send_wanted(struct program_tables *tables, const struct build_id *id,
                                struct sealer *sealer);
