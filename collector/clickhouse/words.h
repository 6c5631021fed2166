/* Samples, in the form in which the database can add them up. A row refers to its event, its task and its
 * stacks by the first 64 bits of their SHA-256, so collectors agree on numbers without asking one another.
 * These words are encoded messages, but for a stack, which is an array of struct word_frame from the root. */
#pragma once

#include "collector/clickhouse/client.h"

struct word_frame {
    uint64_t module;
    uint64_t offset;
};

enum word_column {
    KIND,
    TASK,
    USER_STACK,
    KERNEL_STACK,
    WORD_COLUMNS
};
