/* Gives libdw a program's units out of DWARF packages. It reads packages itself only from version 0.191 on,
 * and then only one that lies beside the program under its name. */
#pragma once

#include <elfutils/libdw.h>

#include "collector/base/dictionary.h"

struct package {
    Elf *elf; /* NULL if there is none */
    uint64_t stamp;
};

/* Zero-initialised, it is ready for one program. */
struct split_units {
    bool is_open;
    int fd; /* of a file in memory, which only grows */
    uint64_t size;
    struct dictionary shared; /* where it has the sections that many units use */
    struct buffer skeletons;  /* of Dwarf *, which own the units */
};

/* Finds the unit for which a skeleton stands. It lasts until they are all freed, and needs the package no
 * more. */
bool split_units_load(struct split_units *units, Dwarf_Die *skeleton, struct package package,
                      Dwarf_Die *unit);
void split_units_free(struct split_units *units);
