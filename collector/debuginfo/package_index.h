/* The index of a DWARF package (.dwp), which holds the units that -gsplit-dwarf has kept out of a program.
 * It is .debug_cu_index, in GNU's version 2 or in version 5. */
#pragma once

#include "collector/base/buffer.h"
#include "common/cursor.h"

#define PACKAGE_INDEX_SECTION ".debug_cu_index"

enum {
    PACKAGE_UNITS_MAX = 100000 /* that are listed */
};

/* The sections of which each unit has a part, and that names need. */
enum package_part {
    PART_ENTRIES,
    PART_ABBREVIATIONS,
    PART_STRING_OFFSETS,
    PART_RANGES,
    PACKAGE_PARTS,
};

struct package_unit {
    struct {
        uint32_t offset;
        uint32_t size;
    } parts[PACKAGE_PARTS];
};

/* Appends each unit's id as a uint64_t, and returns how many there are. */
size_t package_index_list(struct cursor index, struct buffer *ids);

/* Nothing has checked that the parts lie within their sections. */
bool package_index_find(struct cursor index, uint64_t id, struct package_unit *unit);
