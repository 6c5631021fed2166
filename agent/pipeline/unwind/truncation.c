#include "agent/pipeline/unwind/truncation.h"

const char *const truncation_names[TRUNCATIONS] = {
    [TRUNCATED_STACK_COPY] = "stack_copy", [TRUNCATED_DEPTH] = "depth",
    [TRUNCATED_NO_TABLE] = "no_table",     [TRUNCATED_BAD_TABLE] = "bad_table",
    [TRUNCATED_NO_FILE] = "no_file",       [TRUNCATED_BAD_ADDRESS] = "bad_address",
    [TRUNCATED_EFFORT] = "effort",         [TRUNCATED_FILE_PENDING] = "file_pending",
};
