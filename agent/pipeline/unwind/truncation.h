/* Why a stack ends before its thread's first function. docs/stacks.md explains each. */
#pragma once

enum truncation {
    TRUNCATED_STACK_COPY,
    TRUNCATED_DEPTH,
    TRUNCATED_NO_TABLE,
    TRUNCATED_BAD_TABLE,
    TRUNCATED_NO_FILE,
    TRUNCATED_BAD_ADDRESS,
    TRUNCATED_EFFORT,
    TRUNCATED_FILE_PENDING,
    TRUNCATIONS,
};

extern const char *const truncation_names[TRUNCATIONS];
