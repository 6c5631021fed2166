/* Works rows out from the instructions themselves, for code that no table covers.
 *
 * The surest way is forwards: what a function does on its way to a return tells what its frame holds, and
 * needs no knowledge of where it starts. For code that never returns, or only through a register, the search
 * goes back to a prologue from which the address can be reached. */
#pragma once

#include "agent/files/rows/code_search.h"

struct code_place {
    uint64_t address;               /* of an interrupted instruction, or where a call returns to */
    const struct instruction *call; /* NULL for the first */
};

/* False if the instructions do not tell. */
bool code_rows_find(struct code_search *search, struct code_reader *code, struct code_place place,
                    struct unwind_row *row);

/* The same for an interrupted instruction, but only by a way to a return that passes at most so many calls.
 */
bool code_rows_find_ahead(struct code_search *search, struct code_reader *code, uint64_t address,
                          unsigned cost_max, struct unwind_row *row);

/* The instructions around an interrupted one that have the same row. */
struct row_span code_rows_span(struct code_reader *code, uint64_t address, const struct unwind_row *row);
