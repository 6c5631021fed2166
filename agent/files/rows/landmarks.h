/* Places in the code at which a stack begins, or goes on otherwise than by a call, and which no table marks.
 */
#pragma once

#include "agent/files/rows/code_rows.h"

/* Whether the address is at any instruction of a signal's trampoline; for a return address, at the first. If
 * so, it gives the distance from the stack pointer to the saved registers. */
bool landmark_is_trampoline(struct code_reader *code, uint64_t address, bool interrupted, int32_t *offset);

/* Whether the place is in the first function of a process, which starts at `entry`, or of a thread. */
bool landmark_is_outermost(struct code_reader *code, struct code_place place, uint64_t entry);

/* Whether nothing runs into the address from the code before it. */
bool landmark_starts_function(struct code_reader *code, uint64_t address);
