/* One ELF file, open in the reader: a program, a library, vmlinux, a kernel module, the debug file
 * of any, or a DWARF package. */
#pragma once

#include <elfutils/libdwfl.h>

#include "collector/debuginfo/source_lines.h"
#include "collector/debuginfo/symbol_table.h"

struct image {
    int fd;
    int expanded_fd; /* of the copy that is read in its place, or -1 */
    int shared_fd;
    Elf *elf;
    GElf_Ehdr header;
    struct buffer segments;
    struct symbol_table symbols; /* by address */
    Dwfl *relocator;             /* of a kernel module; it owns the DWARF */
    Dwarf *dwarf;
    Dwarf *shared;
    bool has_lines; /* they are indexed when first needed */
    struct source_lines lines;
    struct buffer name;
};

/* Both take over the descriptor, which may be -1. Close the image whatever the result. */
bool image_open(struct image *image, int fd);
void image_load(struct image *image, int module_kind, int shared_fd);
void image_close(struct image *image);

/* Appends the ids of a DWARF package's units. */
struct file_facts image_facts(struct image *image, struct buffer *unit_ids);

/* These need it loaded. A place without a name has no frames. */
void image_place(struct image *image, const struct question *question, struct package package,
                 struct place_answer *answer, struct source_place *place);
void image_code(const struct image *image, const struct question *question, struct buffer *answer);
