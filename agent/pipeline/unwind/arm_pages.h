/* The two pages of code that an Arm kernel gives its 32-bit tasks, which are no ELF files: helpers for cores
 * without atomic instructions or a thread register, and trampolines for signals. */
#pragma once

#include "agent/files/rows/row.h"
#include "agent/pipeline/unwind/frames.h"

/* Its offset is not in the row, but follows from the first word on the stack. */
extern const struct unwind_row arm_pages_signal;
uint32_t arm_pages_signal_offset(uint32_t first_word);

/* A 32-bit kernel writes no record of the helpers' page, so it is known by its address. */
bool arm_pages_place(uint64_t address, struct frame *frame);

/* NULL unless the frame is in one of the two. */
const struct unwind_row *arm_pages_row(const struct frame *frame);
