/* A file's instructions and constants, by the addresses that it was linked for. A reader has an allowance of
 * instructions, so that no file, however it was made, holds the agent up for long. */
#pragma once

#include "agent/files/rows/segments.h"
#include "agent/files/rows/table_reader.h"

enum {
    RUN_WINDOW_BYTES = 512
};

struct code_reader {
    struct table_reader *reader;
    const struct segments *segments;
    uint32_t allowance;
};

/* Outside the code, or once the allowance is spent, the instruction is a FLOW_STOP. */
void code_read(struct code_reader *code, uint64_t address, struct instruction *instruction);

/* False if it is not in the file. */
bool code_read_number(struct code_reader *code, uint64_t address, size_t size, bool is_signed,
                      uint64_t *number);

/* Finds a call that would return to the address. */
bool code_read_call_before(struct code_reader *code, uint64_t address, struct instruction *call);

/* A run of instructions starts after a call, or after one that never goes on, and any padding. So every
 * function starts one. */
struct run_start {
    uint16_t distance; /* from the window's start */
    bool follows_call;
};

/* Lists the runs that start in a window of at most RUN_WINDOW_BYTES, in order. Returns how many. */
size_t code_list_runs(struct code_reader *code, struct row_span window,
                      struct run_start starts[RUN_WINDOW_BYTES]);
