/* Tells Arm code from Thumb code, and both from the constants between. A return address says which it leads
 * to, but a sample does not carry the processor's status, and a stripped file has no symbol that tells. */
#pragma once

#include "agent/files/rows/code_reader.h"

/* The reader's machine must be Arm's. `leans_to_thumb` decides where the code itself hardly does. */
bool instruction_set_is_thumb(struct code_reader *code, uint64_t address, bool leans_to_thumb);

/* Whether a pool of constants starts there, as it does after a function's last call if that never returns. */
bool instruction_set_is_pool(struct code_reader *code, uint64_t address, bool follows_constant);
