/* Arm's own unwind table, .ARM.exidx with .ARM.extab. It is written for exceptions, so a row holds at a
 * function's calls, and not within its prologue or epilogue. */
#pragma once

#include "agent/files/rows/code_reader.h"

/* False unless the table has a row that leads to a caller. */
bool exidx_find(const struct sorted_index *index, uint32_t pivots[TABLE_PIVOTS], struct code_reader *code,
                uint64_t pc, struct unwind_row *row);
