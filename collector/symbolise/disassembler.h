/* Disassembles a box's machine code, whatever the collector runs on. */
#pragma once

#include <capstone/capstone.h>

#include "collector/base/buffer.h"

struct disassembler {
    csh handle;
    cs_insn *instruction; /* NULL for an architecture that is not known */
    size_t least_bytes;
};

/* `arch` is as `uname -m` prints it. */
void disassembler_open(struct disassembler *disassembler, const char *arch);
void disassembler_close(struct disassembler *disassembler);

/* Appends the first instruction of the code, or its bytes if they are none. Returns its length, which is
 * never 0. */
size_t disassembler_append(struct disassembler *disassembler, struct buffer *out, const uint8_t *code,
                           size_t size, uint64_t address);
