/* Tells whether a function returns, so that what follows a call to it can be taken for part of its caller. */
#pragma once

#include "agent/files/rows/code_reader.h"

enum callee_fate {
    CALLEE_UNREAD,
    CALLEE_RETURNS,
    CALLEE_MAY_RETURN,
    CALLEE_NEVER_RETURNS,
};

/* The entry is 0 for a call through a register. */
enum callee_fate callee_fate(struct code_reader *code, uint64_t entry);
