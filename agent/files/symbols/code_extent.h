/* How far a function reaches whose symbol has no size, as in hand-written assembly. The next symbol is no
 * guide, since a stripped file has unnamed functions in between; so the code itself is followed. */
#pragma once

#include "common/elf/symbols.h"

/* The size of the code that lies in one piece from the start of the range, and that control reaches from
 * there. It is 0 for a machine whose instructions are not known, and once a file has had a million decoded;
 * the caller keeps that count. */
uint32_t code_extent_measure(struct elf_symbols *symbols, struct elf_range range, uint32_t *decoded);
