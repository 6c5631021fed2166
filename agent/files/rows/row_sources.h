/* Asks each source of rows in turn: Go's table, .eh_frame, .debug_frame, .ARM.exidx, and the instructions
 * themselves. */
#pragma once

#include "agent/files/rows/file_tables.h"

/* `offset` is that of an instruction that was interrupted, or of a call's last byte. The row covers it. On
 * 32-bit Arm, the reader's machine is Thumb's only for a call in Thumb code. */
struct unwind_row row_sources_find(struct file_tables *tables, struct row_workspace *workspace,
                                   uint32_t offset, enum row_use use);
