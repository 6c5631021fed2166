/* The agent's own code is a large share of a small budget, and a run needs only some of it. The kernel maps a
 * program's pages 64K at a time, but never across the end of a mapping, so a part that has a mapping to
 * itself costs nothing until it is used. A build without code_parts.ld is one part, which is always counted.
 */
#pragma once

#include "common/base.h"

enum code_part {
    CODE_FOCUS = 1,     /* the sources of waits, growth and ordered events */
    CODE_APPLIANCE = 2, /* those of packets, drops, processes, vitals and incidents */
    CODE_UNWINDING = 4, /* the sources of rows */
    CODE_COMMANDS = 8,  /* replay, check and plan; the reading of flags, and the planning of counters */
    CODE_TOP = 16,
    CODE_BPF_LOADER = 32, /* all of libbpf but its system calls, and the agent's BPF objects */
    CODE_TLS = 64,
};

/* What the program's image can take, without a set of parts. */
size_t code_parts_bytes(unsigned unused);

/* Takes those parts out of memory, here and in later children. Using one would only bring it back. */
void code_parts_set_aside(unsigned unused);

/* Gives back the stack that calls which have returned, such as the reading of a config, have touched. */
void code_parts_trim_stack(void);
