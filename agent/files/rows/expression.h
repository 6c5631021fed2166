/* Works a DWARF expression out ahead of time, as far as a row can hold the result. That covers what linkers
 * write for PLTs, compilers for realigned stacks, and assembly for switched stacks and signals. */
#pragma once

#include "agent/files/rows/table_reader.h"

/* base + offset, or if `loaded`, the word there plus the addend. */
struct term {
    uint64_t offset;
    uint64_t addend;
    uint8_t base;
    bool loaded;
};

/* The base is REGISTER_NONE if the result has no such form. Sets *uses_pc if it holds for that address only.
 */
struct term expression_reduce(struct cursor code, const struct machine *machine, uint64_t pc,
                              bool starts_with_cfa, bool *uses_pc);
