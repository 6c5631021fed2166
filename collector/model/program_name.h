/* The names by which a user may pick a BPF program. */
#pragma once

#include "common/base.h"

struct program_name {
    char tag[17];
    const char *name;
    const char *table; /* its id in hex; may be NULL */
};

/* Of bpf_prog_TAG_NAME, as the kernel calls a program. Both are "" for another symbol. */
struct program_name program_name_of(const char *symbol);

/* Its name, the 15 bytes of that which the kernel keeps, its tag, its symbol, or its table's id. */
bool program_name_matches(struct program_name program, const char *wanted);
