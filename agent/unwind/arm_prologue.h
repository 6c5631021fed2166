/* Before version 15, clang describes an ARM64 prologue only at its end. This follows the part that has run.
 */
#pragma once

#include "agent/unwind/row.h"
#include "common/cursor.h"

enum {
    ARM_PROLOGUE_BYTES_MAX = 64
};

/* Brings a row that has no frame up to date with those instructions. */
void arm_prologue_apply(struct cursor code, struct unwind_row *row);
