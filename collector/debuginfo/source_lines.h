/* The function, the functions inlined into it, and the line of each, at an address. From DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "collector/base/dictionary.h"
#include "collector/debuginfo/questions.h"
#include "collector/debuginfo/source_checksum.h"
#include "collector/debuginfo/split_units.h"

/* Text is "" where it is not known, and lasts as long as the DWARF. */
struct source_frame {
    const char *name;
    const char *folder; /* in which the compiler ran */
    const char *file;
    uint32_t line;
    Dwarf_Die unit; /* whose line table has the file, under this number */
    size_t file_number;
};

struct source_place {
    uint64_t start; /* of the piece of the function; both are 0 if there is none */
    uint64_t end;
    uint64_t entry; /* the start of its first piece */
    uint64_t same_until;
    uint64_t missing_unit; /* as in a struct place_answer */
    size_t count;
    struct source_frame frames[PLACE_FRAMES_MAX]; /* outermost first */
};

struct source_lines {
    struct buffer units;         /* their ranges */
    struct dictionary functions; /* for each unit that has been asked about, with each package */
    struct split_units split;
};

void source_lines_init(struct source_lines *lines, Dwarf *dwarf);
void source_lines_free(struct source_lines *lines);

/* The package is read only if the address is in a split unit whose .dwo file is not where the compiler left
 * it. */
void source_lines_find(struct source_lines *lines, uint64_t address, struct package package,
                       struct source_place *place);

struct source_checksum source_lines_checksum(struct source_frame *frame);
